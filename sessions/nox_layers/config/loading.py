"""From pyproject.toml and what is found beside it to a ``Project``."""

import glob
import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any, Protocol

import msgspec

from nox_layers.config import discovery
from nox_layers.config.discovery import CHECKS, MANUAL, PLAIN, UNIT, WELL_KNOWN
from nox_layers.config.model import Group, Layer, LayerKeys, Project, Table
from nox_layers.config.reading import read_toml, table
from nox_layers.config.suite import Suite, find_suite
from nox_layers.config.validation import ConfigError, convert, refuse_unknown_keys
from nox_layers.durations import parse_duration
from nox_layers.errors import UserError, nearest

SECTION = "tool.nox-layers"
_COMMON_KEYS = LayerKeys.__struct_encode_fields__
_TABLES = ("layers", "meta", "groups")
#: What a layer is, so no default can apply.
NOT_DEFAULTS = ("kind", "description", "paths", "marker", "command")
#: The other defaults are about tests.
_CHECK_DEFAULTS = ("cwd", "env", "lock", "timeout")
Raw = dict[str, Any]


class Vocabulary(Protocol):
    """What steps and kinds add to the configuration."""

    #: Names that a layer cannot take.
    reserved: Collection[str]
    kind_names: Collection[str]

    def tables(self, kinds: Collection[str]) -> list[type[Table]]:
        """The keys of the steps, and of these kinds."""


def load_project(root: Path, vocabulary: Vocabulary, asked: Collection[str] = ()) -> Project:
    """``asked`` holds the sessions named on the command line."""
    return _Loader(root, vocabulary).load(asked)


class _Loader:
    def __init__(self, root: Path, vocabulary: Vocabulary) -> None:
        self.root, self.vocabulary, self.file = root, vocabulary, root / "pyproject.toml"
        tool = table(read_toml(self.file), "tool")
        for name in tool:
            if name != "nox-layers" and re.fullmatch("nox.?layers?", name, re.IGNORECASE):
                raise ConfigError(self.file, f"tool.{name}", "unknown table. Did you mean 'nox-layers'?")
        self.section = convert(self.file, SECTION, tool.get("nox-layers", {}), Raw)
        self.defaults = {key: value for key, value in self.section.items() if key not in _TABLES}

    def load(self, asked: Collection[str]) -> Project:
        configured = self._table("layers", dict[str, Raw])
        meta = self._table("meta", dict[str, list[str]])
        self._check_defaults()
        self._check_names(configured, meta)
        start = self._folder(f"{SECTION}.cwd", self.defaults.get("cwd", "."))
        suites = discovery.find_suites(start)
        found, members = self._find(suites, configured)
        # Discovery misses a marker that is applied indirectly, and some checks need no file to be found by.
        for name in set(asked) - {*found, *configured, *members, *meta}:
            if name in (*MANUAL, "docs", "actions"):
                configured[name] = {}
        layers = {}
        for name in sorted(found | configured, key=_position):
            raw = self._merge(name, found.get(name), configured.get(name, {}), suites)
            layers[name] = self._layer(
                name, raw, configured.get(name), name == UNIT or name in members.get(UNIT, [])
            )
        return Project(
            root=self.root,
            layers=layers,
            meta={name: names for name, names in members.items() if name not in layers} | meta,
            groups=self._table("groups", dict[str, Group]),
            defaults=self.defaults,
        )

    def _table(self, key: str, model: Any) -> Any:
        return convert(self.file, f"{SECTION}.{key}", self.section.get(key, {}), model)

    def _check_defaults(self) -> None:
        for key in NOT_DEFAULTS:
            if key in self.defaults:
                raise ConfigError(
                    self.file, f"{SECTION}.{key}", f"move it to a layer: [{SECTION}.layers.NAME]"
                )
        self._validate(SECTION, self.defaults, self.vocabulary.kind_names, also=_TABLES)

    def _check_names(self, configured: dict[str, Raw], meta: dict[str, list[str]]) -> None:
        for key, names in (("layers", configured), ("meta", meta)):
            for name in names:
                where = f"{SECTION}.{key}.{name}"
                if not re.fullmatch(r"\w[\w.-]*", name):
                    raise ConfigError(
                        self.file, where, "use only letters, digits, '-', '_' and '.' in a name"
                    )
                if name in (self.vocabulary.reserved if key == "layers" else configured):
                    raise ConfigError(self.file, where, "another session has that name: choose a new one")

    def _find(
        self, suites: list[Suite], configured: dict[str, Raw]
    ) -> tuple[dict[str, Raw], dict[str, list[str]]]:
        """The found layers, and for each well-known name the layers of that name in other projects."""
        found, members = dict[str, Raw](), dict[str, list[str]]()
        for suite in suites:
            is_main = len(suites) == 1 or suite.folder == self.root
            prefix = "" if is_main else re.sub(r"[^\w.]+", "-", suite.folder.name.lower()) + "-"
            if any(name.startswith(prefix) for name in found if prefix):
                prefix = re.sub(r"[^\w.]+", "-", suite.folder.relative_to(self.root).as_posix().lower()) + "-"
            for name, raw in self._unclaimed(suite, prefix, configured).items():
                found[prefix + name] = raw | discovery.cwd_key(self.root, suite.folder)
                if prefix:
                    members.setdefault(name, []).append(prefix + name)
        return found | discovery.find_check_layers(self.root, suites[0].folder), members

    def _unclaimed(self, suite: Suite, prefix: str, configured: dict[str, Raw]) -> dict[str, Raw]:
        """A suite's layers, less the paths and markers that configured layers have taken."""
        layers, claimed = {}, []
        taken_paths = {name: self._paths_from(suite.folder, raw) for name, raw in configured.items()}
        for name, raw in discovery.find_test_layers(suite).items():
            others = [other for other in configured if other != prefix + name]
            paths = [p for p in raw.pop("paths", []) if all(p not in taken_paths[other] for other in others)]
            if raw.get("marker") in [configured[other].get("marker", "") for other in others]:
                del raw["marker"]
            if paths or "marker" in raw:
                layers[name] = ({"paths": paths} if paths else {}) | raw
                claimed += paths
        claimed += [path for paths in taken_paths.values() for path in paths]
        inside = tuple("" if path == "." else f"{path}/" for path in claimed)
        left_over = any(not f"{name}/".startswith(inside) for name in suite.files)
        if left_over or not (layers or set(configured) - set(CHECKS)):
            layers.setdefault(UNIT, {})
        return layers

    def _paths_from(self, folder: Path, raw: Raw) -> list[str]:
        """A configured layer's paths, from a suite's folder."""
        paths = raw.get("paths") if "command" not in raw else None
        starts = [self.root / str(raw["cwd"])] if "cwd" in raw else [folder, self.root]
        return [
            Path(os.path.relpath(match, folder)).as_posix()
            for path in (paths if isinstance(paths, list) else [])
            for start in starts
            for match in _matches(start, str(path))
        ]

    def _merge(self, name: str, found: Raw | None, own: Raw, suites: list[Suite]) -> Raw:
        """One layer's keys: its own over what its name implies and what was found, over the defaults."""
        implied = {"kind": name} if name in CHECKS else WELL_KNOWN.get(name, {})
        if name in CHECKS or own.get("kind") in CHECKS:
            shared = {key: value for key, value in self.defaults.items() if key in _CHECK_DEFAULTS}
            return shared | implied | (found or {}) | own
        if "command" in own:
            # What was found, and the default args, are for pytest; and a command brings its own browser.
            return self.defaults | {"args": []} | (implied if name != "e2e" else {}) | own
        folder = self._folder(f"{SECTION}.layers.{name}.cwd", own.get("cwd", (found or {}).get("cwd", ".")))
        if "cwd" not in own and found is None and len(suites) == 1:
            folder = suites[0].folder
        suite = next((suite for suite in suites if suite.folder == folder), None)
        if found is None or self.root / found.get("cwd", ".") != folder:
            suite = suite or find_suite(folder, [])
            found = implied | discovery.find_claim(suite, name)
            if name != UNIT and not {"paths", "marker"} & {*found, *own}:
                found["marker"] = name
        elif own and "kind" not in found and "kind" in implied and set(own) - set(_COMMON_KEYS):
            kind_keys = {key for each in self.vocabulary.tables([implied["kind"]]) for key in _keys(each)}
            step_keys = {key for each in self.vocabulary.tables([]) for key in _keys(each)}
            if set(own) & (kind_keys - step_keys):
                found = found | implied
        raw = (
            self.defaults
            | found
            | own
            | discovery.cwd_key(self.root, folder if "cwd" not in own else self.root)
        )
        if "cwd" not in own and isinstance(own.get("paths"), list):
            # With no cwd of its own, a layer's paths may start at the root or at the found project.
            raw["paths"] = [
                os.path.relpath(self.root / path, folder)
                if isinstance(path, str) and not _matches(folder, path) and _matches(self.root, path)
                else path
                for path in own["paths"]
            ]
        return raw

    def _layer(self, name: str, raw: Raw, own: Raw | None, catch_all: bool) -> Layer:
        where = f"{SECTION}.layers.{name}"
        if own and isinstance(own.get("env"), dict):
            raw["env"] = self.defaults.get("env", {}) | own["env"]
        if raw.get("kind") == PLAIN:
            del raw["kind"]
        keys = convert(self.file, where, {key: raw[key] for key in raw if key in _COMMON_KEYS}, LayerKeys)
        for key, kinds in (("kind", [keys.kind] if keys.kind else []), ("services", keys.services)):
            for kind in kinds if own else []:
                if kind not in self.vocabulary.kind_names:
                    problem = f"there is no kind {kind!r}. {nearest(kind, self.vocabulary.kind_names)}"
                    raise ConfigError(self.file, f"{where}.{key}", problem)
        folder = self._folder(f"{where}.cwd", keys.cwd)
        for key in ("paths", "requirements") if own else ():
            matches = [
                m for path in getattr(keys, key) or [] for m in self._existing(f"{where}.{key}", folder, path)
            ]
            if matches:
                relative = [Path(os.path.relpath(match, folder)).as_posix() for match in matches]
                keys = msgspec.structs.replace(keys, **{key: relative})
        layer = Layer(
            name=name,
            keys=keys,
            folder=folder,
            other_keys={key: raw[key] for key in raw if key not in _COMMON_KEYS},
            catch_all=catch_all and keys.command is None,
            is_check=keys.kind in CHECKS,
            configured=own is not None,
        )
        if own:
            self._validate(where, own, layer.kinds, inherited=raw)
        return layer

    def _validate(
        self,
        where: str,
        raw: Raw,
        kinds: Collection[str],
        inherited: Raw | None = None,
        also: tuple[str, ...] = (),
    ) -> None:
        keys = convert(self.file, where, {key: raw[key] for key in raw if key in _COMMON_KEYS}, LayerKeys)
        for key in ("budget", "timeout"):
            try:
                parse_duration(getattr(keys, key) or 0)
            except ValueError as error:
                raise ConfigError(self.file, f"{where}.{key}", str(error)) from None
        if [] in [keys.command, *keys.build]:
            key = "command" if keys.command == [] else "build"
            raise ConfigError(self.file, f"{where}.{key}", 'name a program, as in ["npm", "test"]')
        if set(raw) <= set(_COMMON_KEYS):
            return
        tables = self.vocabulary.tables(kinds)
        valid = {*_COMMON_KEYS, *also, *(key for each in tables for key in _keys(each))}
        for key in set(raw) - valid:
            for kind in self.vocabulary.kind_names:
                if any(key in _keys(each) for each in self.vocabulary.tables([kind])):
                    problem = (
                        f'this key belongs to the {kind} kind: add kind = "{kind}" or services = ["{kind}"]'
                    )
                    raise ConfigError(self.file, f"{where}.{key}", problem)
        refuse_unknown_keys(self.file, where, raw, valid)
        for each in tables:
            if mine := {key: value for key, value in (inherited or raw).items() if key in _keys(each)}:
                convert(self.file, where, mine, each)

    def _folder(self, where: str, cwd: object) -> Path:
        path = self._existing(where, self.root, convert(self.file, where, cwd, str))[0]
        if not path.is_dir():
            raise ConfigError(self.file, where, f"{cwd!r} is a file: name a folder")
        return Path(os.path.normpath(path))

    def _existing(self, where: str, folder: Path, path: str) -> list[Path]:
        if matches := _matches(folder, path):
            return matches
        parent = next(parent for parent in (folder / path).parents if parent.is_dir())
        siblings = [Path(os.path.relpath(child, folder)).as_posix() for child in parent.iterdir()]
        raise ConfigError(self.file, where, f"{path!r} does not exist in {folder}. {nearest(path, siblings)}")


def _matches(folder: Path, path: str) -> list[Path]:
    path = path.replace("\\", "/")
    try:
        if (folder / path).exists():
            return [folder / path]
    except OSError as error:
        raise UserError(f"cannot use the path {path[:200]!r}: {error.strerror}") from None
    return [folder / match for match in sorted(glob.glob(path, root_dir=folder, recursive=True))]


def _keys(model: type[Table]) -> tuple[str, ...]:
    return model.__struct_encode_fields__


def _position(name: str) -> int:
    """Well-known layers go from quick to slow, then the project's own, then the checks."""
    order = [*WELL_KNOWN, "", *CHECKS]
    return order.index(name if name in order else "")
