"""What a project says about its app and that app's database."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from nox_layers.protocol import fill


@dataclass
class AppOptions:
    cwd: str
    app: str | None
    migrate: list[str] | None
    schema: str | None
    #: Those that lead to the SQLite file, with ``{db_path}`` in their values.
    variables: dict[str, str]
    other_databases: list[str]
    #: ``migrate`` and ``schema`` are for PostgreSQL, and the app runs on it.
    postgres: bool
    #: The file that nox has run ``migrate`` on, or why that failed.
    migrated: str | None = None
    problem: str | None = None
    #: Under plain pytest: the folders and markers of tests that must not pass on SQLite by mistake.
    postgres_paths: Sequence[str] = ()
    postgres_markers: Sequence[str] = ()

    @property
    def guarded_places(self) -> list[str]:
        """The project's folder, then the files that may be opened all the same."""
        return [self.cwd, *(os.path.join(self.cwd, other) for other in self.other_databases)]

    def can_steer(self, command: Sequence[str]) -> bool:
        """Whether anything tells a command where our SQLite file is."""
        return bool(self.variables) or any("{db_path}" in word for word in command)

    def filled(self, placeholders: dict[str, str]) -> dict[str, str]:
        return {name: fill(text, placeholders) for name, text in self.variables.items()}

    @classmethod
    def from_keys(cls, keys: Mapping[str, Any], cwd: str, *, postgres: bool = False) -> AppOptions:
        variables = {}
        if name := keys.get("db-path-env"):
            variables[name] = "{db_path}"
        if (name := keys.get("sqlite-url-env")) and not postgres:
            variables[name] = "sqlite:///{db_path}"
        for name, value in keys.get("env", {}).items():
            if "{db_path}" in str(value):
                variables[name] = value
        others = keys.get("other-databases", [])
        return cls(cwd, keys.get("app"), keys.get("migrate"), keys.get("schema"), variables, others, postgres)

    @classmethod
    def for_plain_pytest(cls, start: Path) -> AppOptions:
        """No layer is running, so take the defaults, and over them what the SQLite layers say."""
        root, table = _find_table(start)
        try:
            return cls._merge(root, table)
        except (AttributeError, TypeError):  # nox names the key that is wrong; plain pytest must go on.
            return cls.from_keys({}, str(root))

    @classmethod
    def _merge(cls, root: Path, table: dict[str, Any]) -> AppOptions:
        keys, paths, markers = dict(table), [], []
        for name, layer in {"postgres": {}, **table.get("layers", {})}.items():
            kinds = {layer.get("kind", name), *layer.get("services", table.get("services", []))}
            if "postgres" in kinds:
                folder = root / layer.get("cwd", table.get("cwd", "."))
                paths += [str(folder / path) for path in layer.get("paths", [f"tests/{name}"])]
                markers.append(layer.get("marker", name))
            elif not ("e2e" in kinds or "command" in layer):
                keys |= layer | {"env": keys.get("env", {}) | layer.get("env", {})}
        options = cls.from_keys(keys, str(root / keys.get("cwd", ".")))
        return replace(options, postgres_paths=paths, postgres_markers=markers)


def _find_table(start: Path) -> tuple[Path, dict[str, Any]]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib  # pytest needs it too.

    for folder in (start, *start.parents):
        try:
            text = (folder / "pyproject.toml").read_text(encoding="utf-8-sig")
            if "nox-layers" in text and (table := tomllib.loads(text).get("tool", {}).get("nox-layers")):
                return folder, table
        except (OSError, ValueError):  # nox says what is wrong with the file; plain pytest must go on.
            continue
    return start, {}
