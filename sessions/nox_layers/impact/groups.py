"""Groups: the project's own map from sources to the tests that protect them."""

import functools
import itertools
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from nox_layers import tree
from nox_layers.config.model import Layer, Project
from nox_layers.config.paths import relative
from nox_layers.config.suite import find_suite
from nox_layers.errors import UserError, nearest
from nox_layers.plugin.tracing.places import is_test_file

GRAPH_VERSION = 1
DEPENDENCIES = re.compile(
    r"(^|/)(pyproject\.toml|setup\.(py|cfg)|(uv|poetry|pdm)\.lock|pylock\..*|\.python-version"
    r"|(requirements|constraints)[^/]*\.(txt|in)|requirements/.*)$"
)
_SET_UP = re.compile(r"(^|/)(conftest\.py|noxfile\.py|\.?pytest\.(ini|toml)|tox\.ini)$")
_MIGRATIONS = re.compile(r"(^|/)((migrations?|alembic)/|alembic\.ini$)")
_SPECIAL = r"\*\*/?|[*?]|\[[^]/]+\]"
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def _normal(pattern: str) -> str:
    text = posixpath.normpath(pattern.strip().replace("\\", "/")).lstrip("/")
    return "**" if text == "." else re.sub(r"(\*\*/)+", "**/", re.sub(r"\*{3,}", "**", text))


@functools.cache
def matcher(pattern: str) -> re.Pattern[str]:
    """A glob from the project's root. One that matches a folder matches all that is in it."""
    text = _normal(pattern)

    def translate(match: re.Match[str]) -> str:
        part = match[0]
        if len(part) > 2 and part[0] == "[":
            # The brackets of a route's folder, as in app/[id]/, are also meant as they stand.
            letters = "-".join(map(re.escape, part[1:-1].removeprefix("!").split("-")))
            return f"(?:[{'^' * (part[1] == '!')}{letters}]|{re.escape(part)})"
        return _WILDCARDS.get(part) or re.escape(part)

    try:
        return re.compile(re.sub(f"{_SPECIAL}|[^*?[]+|.", translate, text) + "(?:/.*)?")
    except re.error:
        return re.compile(re.escape(text) + "(?:/.*)?")


class Groups:
    def __init__(self, project: Project) -> None:
        self.project = project
        self.matching = functools.cache(self._matching)

    @functools.cached_property
    def files(self) -> list[str]:
        return sorted(tree.list_files(self.project.root))

    @functools.cached_property
    def test_files(self) -> set[str]:
        """The files that pytest would collect."""
        layers = [layer for layer in self.project.layers.values() if layer.runs_pytest]
        folders = {layer.folder for layer in layers}
        names = {
            relative(folder / name, self.project.root)
            for folder in folders
            for name in find_suite(folder, [other for other in folders if other != folder]).files
        }
        # A layer's paths may lie outside pytest's testpaths.
        paths = [self._from_root(layer, path) for layer in layers for path in layer.keys.paths]
        return names | {name for path in paths for name in self.matching(path) if is_test_file(name)}

    @functools.cached_property
    def always_run(self) -> list[str]:
        return [file for file in self.test_files if b"always_run" in (self.project.root / file).read_bytes()]

    def _from_root(self, layer: Layer, path: str) -> str:
        return relative(layer.folder / path, self.project.root)

    def _matching(self, pattern: str) -> list[str]:
        plain = max(reversed(re.split(_SPECIAL, _normal(pattern))), key=len)  # Quicker to look for.
        return list(filter(matcher(pattern).fullmatch, [file for file in self.files if plain in file]))

    def sources(self, name: str) -> list[str]:
        return self._matching_any(self.project.groups[name].sources)

    def tests(self, name: str) -> list[str]:
        return self._matching_any(self.project.groups[name].tests)

    def _matching_any(self, patterns: list[str]) -> list[str]:
        return sorted({file for pattern in patterns for file in self.matching(pattern)})

    def union(self, names: Iterable[str]) -> list[str]:
        """The test files of these groups."""
        files: set[str] = set()
        for name in names:
            if name not in self.project.groups:
                raise UserError(f"there is no group {name!r}. {nearest(name, self.project.groups)}")
            if not (tests := self.tests(name)):
                raise UserError(f"the group {name} has no test file: correct its `tests` in pyproject.toml")
            files.update(tests)
        return sorted(files)

    def touched(self, name: str, key: str, paths: Iterable[str]) -> list[str]:
        """The paths, present or deleted, that a group's ``sources`` or ``tests`` match."""
        matchers = [matcher(pattern) for pattern in getattr(self.project.groups[name], key)]
        return sorted(path for path in paths if any(each.fullmatch(path) for each in matchers))

    def select(self, paths: Iterable[str]) -> dict[str, str] | str:
        """For changed paths: the reason for each test file to run, or the one reason for all."""
        paths, selected, explained = sorted(paths), dict[str, str](), set[str]()
        schemas = {
            self._from_root(layer, schema)
            for layer in self.project.layers.values()
            if isinstance(schema := layer.other_keys.get("schema"), str)
        }
        for path in paths:
            if DEPENDENCIES.search(path) or _SET_UP.search(path):
                return f"{path} is shared set-up"
            if path in schemas or _MIGRATIONS.search(path):
                return f"{path} is a migration"
        for name in self.project.groups:
            # A test file selects itself, not its whole group.
            others = [path for path in self.touched(name, "tests", paths) if path not in self.test_files]
            data = [path for path in others if not path.endswith(".py")]
            explained.update(path for path in others if Path(path).name.startswith("test_"))
            if (touched := [*self.touched(name, "sources", paths), *data]) and (tests := self.tests(name)):
                explained.update(touched)
                selected = dict.fromkeys(tests, f"{touched[0]} is in the group {name}") | selected
        for path in paths:
            if path not in explained and path not in self.test_files:
                return f"no group explains {path}"
        edited = [path for path in paths if is_test_file(path)]
        return (
            self._importers(edited)
            | selected
            | {path: "it was edited" for path in paths if path in self.test_files}
        )

    def _importers(self, edited: list[str]) -> dict[str, str]:
        """Test files that borrow from these, at any remove."""
        found: dict[str, str] = {}
        texts = {file: (self.project.root / file).read_bytes() for file in self.test_files} if edited else {}
        pending = list(edited)
        for path in pending:
            stem = os.fsencode(Path(path).stem)
            pattern = re.compile(rb"^\s*(?:from|import)\b.*\b" + re.escape(stem) + rb"\b", re.MULTILINE)
            for file, text in texts.items():
                if file not in found and stem in text and pattern.search(text):
                    found[file] = f"it imports {path}"
                    pending.append(file)
        return found

    def of_layer(self, layer: Layer, files: Iterable[str]) -> list[str]:
        """The files in which a layer may have tests."""
        keys = layer.keys
        anywhere = not layer.runs_pytest or keys.marker or layer.catch_all
        starts = [self._from_root(layer, path) for path in [*keys.paths, *(["."] if anywhere else [])]]
        inside = [file for file in files if any(s in (".", file) or file.startswith(f"{s}/") for s in starts)]
        if layer.runs_pytest:
            return inside
        # A command is not run for pytest's files, nor for the data beside them.
        folders = tuple({f"{posixpath.dirname(file)}/" for file in self.test_files})
        return [file for file in inside if file not in self.test_files and not file.startswith(folders)]

    def graph(self) -> dict[str, Any]:
        """The map as plain data."""
        groups: list[dict[str, Any]] = [
            {
                "name": name,
                "sources": group.sources,
                "tests": group.tests,
                "require_tests": group.require_tests,
                "source_files": self.sources(name),
                "test_files": self.tests(name),
            }
            for name, group in self.project.groups.items()
        ]
        keys = ("source_files", "test_files")
        members: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
        for (number, group), key in itertools.product(enumerate(groups), keys):
            for file in group[key]:
                members[key, file].append(number)
        shared: defaultdict[tuple[int, int], dict[str, list[str]]] = defaultdict(
            lambda: {k: [] for k in keys}
        )
        for (key, file), numbers in sorted(members.items()):
            for pair in itertools.combinations(numbers, 2):
                shared[pair][key].append(file)
        overlaps = [{"groups": [groups[n]["name"] for n in pair], **shared[pair]} for pair in sorted(shared)]
        return {"version": GRAPH_VERSION, "groups": groups, "overlaps": overlaps}
