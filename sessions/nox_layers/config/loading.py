"""From pyproject.toml and what is found beside it to a ``Project``."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any, Protocol

import msgspec

from nox_layers.config.discovery import CHECKS, MANUAL, PLAIN, UNIT, WELL_KNOWN
from nox_layers.config.merging import Merger, Raw
from nox_layers.config.model import SECTION, Group, Layer, LayerKeys, Project, Table
from nox_layers.config.paths import existing, existing_folder, relative
from nox_layers.config.reading import read_toml, table
from nox_layers.config.validation import ConfigError, convert, refuse_unknown_keys
from nox_layers.durations import parse_duration
from nox_layers.errors import nearest

_COMMON_KEYS = frozenset(LayerKeys.__struct_encode_fields__)
_TABLES = ("layers", "meta", "groups")
#: What a layer is, so no default can apply.
NOT_DEFAULTS = ("kind", "description", "paths", "marker", "command")


class Vocabulary(Protocol):
    """What steps and kinds add to the configuration."""

    #: Names that a layer cannot take.
    reserved: Collection[str]
    kind_names: Collection[str]

    def tables(self, kinds: Collection[str]) -> list[type[Table]]:
        """The keys of the steps, and of these kinds."""


def load_project(root: Path, vocabulary: Vocabulary, asked: Collection[str] = ()) -> Project:
    """``asked`` holds the sessions named on the command line."""
    return _Loader(root / "pyproject.toml", vocabulary).load(asked)


class _Loader:
    def __init__(self, file: Path, vocabulary: Vocabulary) -> None:
        self.file, self.vocabulary = file, vocabulary
        tool = table(read_toml(file), "tool")
        for name in tool:
            if name != "nox-layers" and re.fullmatch("nox.?layers?", name, re.IGNORECASE):
                raise ConfigError(file, f"tool.{name}", "unknown table. Did you mean 'nox-layers'?")
        self.section = convert(file, SECTION, tool.get("nox-layers", {}), Raw)

    def load(self, asked: Collection[str]) -> Project:
        defaults = {key: value for key, value in self.section.items() if key not in _TABLES}
        configured, meta = self._table("layers", dict[str, Raw]), self._table("meta", dict[str, list[str]])
        self._check_defaults(defaults)
        self._check_names(configured, meta)
        merger = Merger(self.file, defaults, configured)
        # Discovery misses a marker that is applied indirectly, and some checks need no file to be found by.
        unfound = {*MANUAL, "docs", "actions"}.intersection(asked) - {*merger.members, *meta}
        layers = {}
        for name in sorted({**merger.found, **configured, **dict.fromkeys(unfound)}, key=_position):
            catch_all = name == UNIT or name in merger.members.get(UNIT, [])
            raw = merger.merge(name, configured.get(name, {}))
            layers[name] = self._layer(name, raw, configured.get(name), catch_all)
        return Project(
            root=self.file.parent,
            layers=layers,
            meta={name: names for name, names in merger.members.items() if name not in layers} | meta,
            groups=self._table("groups", dict[str, Group]),
            defaults=defaults,
        )

    def _table(self, key: str, model: Any) -> Any:
        return convert(self.file, f"{SECTION}.{key}", self.section.get(key, {}), model)

    def _check_defaults(self, defaults: Raw) -> None:
        for key in NOT_DEFAULTS:
            if key in defaults:
                raise ConfigError(
                    self.file, f"{SECTION}.{key}", f"move it to a layer: [{SECTION}.layers.NAME]"
                )
        self._common_keys(SECTION, defaults)
        # Only as many kinds are imported as it takes to know every key.
        kinds = (
            []
            if set(defaults) <= _COMMON_KEYS or set(defaults) <= self._keys([])
            else self.vocabulary.kind_names
        )
        self._check_other_keys(SECTION, defaults, defaults, kinds, also=_TABLES)

    def _check_names(self, configured: dict[str, Raw], meta: dict[str, list[str]]) -> None:
        for key, names in (("layers", configured), ("meta", meta)):
            for name in names:
                where = f"{SECTION}.{key}.{name}"
                if not re.fullmatch(r"\w[\w.-]{0,63}", name):
                    raise ConfigError(
                        self.file, where, "a name is up to 64 letters, digits, '-', '_' and '.'"
                    )
                if name in (self.vocabulary.reserved if key == "layers" else configured):
                    raise ConfigError(self.file, where, "another session has that name: choose a new one")
                if name != name.lower() and name.lower() in (*WELL_KNOWN, *CHECKS):
                    raise ConfigError(
                        self.file, where, f"names are in lower case. Did you mean {name.lower()!r}?"
                    )

    def _layer(self, name: str, raw: Raw, own: Raw | None, catch_all: bool) -> Layer:
        where = f"{SECTION}.layers.{name}"
        if raw.get("kind") == PLAIN:
            del raw["kind"]
        keys = self._common_keys(where, raw)
        folder = existing_folder(self.file, f"{where}.cwd", keys.cwd)
        for key in ("paths", "requirements"):
            if own is not None and getattr(keys, key):
                found = [
                    m
                    for path in getattr(keys, key)
                    for m in existing(self.file, f"{where}.{key}", folder, path)
                ]
                keys = msgspec.structs.replace(keys, **{key: [relative(path, folder) for path in found]})
        layer = Layer(
            name=name,
            keys=keys,
            folder=folder,
            other_keys={key: raw[key] for key in raw if key not in _COMMON_KEYS},
            catch_all=catch_all and keys.command is None,
            is_check=keys.kind in CHECKS,
            configured=own is not None,
        )
        self._check_other_keys(where, own or {}, raw, layer.kinds)
        # Not in the defaults, which are also for the layers that have the service.
        for placeholder, kind in re.findall(r"(\{([\w-]+)\.\w+\})", repr(own)):
            if kind not in layer.kinds and kind in self.vocabulary.kind_names:
                raise ConfigError(self.file, where, f'nothing fills {placeholder}: add services = ["{kind}"]')
        return layer

    def _common_keys(self, where: str, raw: Raw) -> LayerKeys:
        keys = convert(self.file, where, {key: raw[key] for key in raw if key in _COMMON_KEYS}, LayerKeys)
        for key in ("budget", "timeout"):
            try:
                parse_duration(getattr(keys, key) or 0)
            except ValueError as error:
                raise ConfigError(self.file, f"{where}.{key}", str(error)) from None
        if [] in [keys.command, *keys.build]:
            key = "command" if keys.command == [] else "build"
            raise ConfigError(self.file, f"{where}.{key}", 'name a program, as in ["npm", "test"]')
        for name, value in keys.env.items():
            if not name or "=" in name or "\0" in name + value:
                raise ConfigError(
                    self.file, f"{where}.env", f"{name!r} cannot be set: take out any '=' or NUL"
                )
        for key, kinds in (
            ("kind", [keys.kind] if keys.kind is not None else []),
            ("services", keys.services),
        ):
            for kind in kinds:
                if kind not in self.vocabulary.kind_names:
                    problem = (
                        f"there is no kind {kind!r}. {nearest(kind, [*self.vocabulary.kind_names, PLAIN])}"
                    )
                    raise ConfigError(self.file, f"{where}.{key}", problem)
        return keys

    def _check_other_keys(
        self, where: str, own: Raw, merged: Raw, kinds: Collection[str], also: tuple[str, ...] = ()
    ) -> None:
        """Those of steps and kinds, whose modules load only if there are any."""
        if set(own) <= _COMMON_KEYS:
            return
        valid = {*self._keys(kinds), *also}
        for key in set(own) - valid:
            for kind in self.vocabulary.kind_names:
                if key in self._keys([kind]):
                    problem = f'this key belongs to a kind: add kind = "{kind}" or services = ["{kind}"]'
                    raise ConfigError(self.file, f"{where}.{key}", problem)
            if where == SECTION and isinstance(own[key], dict) and _COMMON_KEYS & set(own[key]):
                raise ConfigError(self.file, f"{where}.{key}", f"a layer's table is [{SECTION}.layers.{key}]")
        refuse_unknown_keys(self.file, where, own, valid)
        for model in self.vocabulary.tables(kinds):
            if mine := {key: merged[key] for key in model.__struct_encode_fields__ if key in merged}:
                convert(self.file, where, mine, model)

    def _keys(self, kinds: Collection[str]) -> frozenset[str]:
        return _COMMON_KEYS.union(
            *(model.__struct_encode_fields__ for model in self.vocabulary.tables(kinds))
        )


def _position(name: str) -> int:
    """Well-known layers go from quick to slow, then the project's own, then the checks."""
    order = [*WELL_KNOWN, "", *CHECKS]
    return order.index(name if name in order else "")
