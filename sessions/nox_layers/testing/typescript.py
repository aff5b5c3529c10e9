"""Compares a response's keys with the TypeScript type that the frontend reads it as."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from nox_layers.testing import typescript_types as types
from nox_layers.testing.contracts import as_json, check_depth, child_path, listed_paths
from nox_layers.testing.typescript_types import Array, Form, Object, Type, Unknown


def assert_matches_typescript(
    value: object, file: str | Path, name: str, *, ignore: Iterable[str] = ()
) -> None:
    """Fail if ``value`` lacks a required key of the type, or has one that the type lacks, at any depth.

    A list is compared item by item, unless the type is itself an array.
    ``ignore`` names the paths that are not compared.
    """
    __tracebackhide__ = True
    data, forms = as_json(value), types.named(Path(file), name)
    itemwise = isinstance(data, list) and not any(isinstance(form, Array) for form in forms)
    items = data if itemwise else [data]
    if not items or not all(isinstance(item, dict | list) and item != [] for item in items):
        raise AssertionError(f"the value has no keys to compare with {name}: it is {data!r:.200}")
    comparison = _Comparison(listed_paths(ignore))
    problems = {p for item in items for p in comparison.problems(item, forms, "$", 0)}
    if problems:
        raise AssertionError("\n  ".join([f"the value does not match {name} in {file}:", *sorted(problems)]))


def _has_tags(value: Any, form: Form) -> bool:
    tags = form.tags if isinstance(form, Object) else {}
    return all(
        json.dumps(value[key], ensure_ascii=False).strip('"') in tags[key] for key in tags.keys() & value
    )


class _Comparison:
    def __init__(self, ignored: set[str]) -> None:
        self._ignored = ignored
        # The type is kept so that its id stays its own.
        self._forms: dict[int, tuple[Type, list[Form]]] = {}

    def problems(self, value: Any, forms: list[Form], path: str, depth: int) -> set[str]:
        """Those of the form that fits best."""
        check_depth(depth)
        kind = Object if isinstance(value, dict) else Array
        fitting = [form for form in forms if isinstance(form, (kind, Unknown))]
        if len(fitting) > 1:
            fitting = [form for form in fitting if _has_tags(value, form)] or fitting
        best = {f"{path} is an {kind.__name__.lower()}, which the type does not allow"}
        for index, form in enumerate(fitting):
            found = self._against(value, form, path, depth)
            best = found if not index or len(found) < len(best) else best
            if not best:
                break
        return best

    def _against(self, value: Any, form: Form, path: str, depth: int) -> set[str]:
        if isinstance(form, Unknown):
            cannot = f"{path}: the keys of {form.text[:80]} are not known. To skip it, pass ignore={[path]}"
            return set() if form.anything else {cannot}
        if isinstance(form, Array):
            return {p for item in value for p in self._inside(item, form.item, f"{path}[]", depth)}
        found = {
            f"{child_path(path, key)} is required by the type, and missing from the value"
            for key, (required, _) in form.keys.items()
            if required and key not in value and child_path(path, key) not in self._ignored
        }
        for key, member in value.items():
            if self._ignored and child_path(path, key) in self._ignored:
                continue
            if key not in form.keys and not form.open:
                found.add(f"{child_path(path, key)} is in the value, and missing from the type")
            elif isinstance(member, dict | list):
                found |= self._inside(member, form.type_of(key), child_path(path, key), depth)
        return found

    def _inside(self, value: Any, written: Type | None, path: str, depth: int) -> set[str]:
        if written is None or not isinstance(value, dict | list) or path in self._ignored:
            return set()
        if id(written) not in self._forms:
            self._forms[id(written)] = written, types.forms(written)
        return self.problems(value, self._forms[id(written)][1], path, depth + 1)
