"""Pins the shape of a message in a file that reviewers can read."""

from __future__ import annotations

import dataclasses
import difflib
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from nox_layers.errors import UserError, nearest
from nox_layers.fakes.json_input import parse_json, read_json
from nox_layers.system.files import write_atomically

UPDATE_VARIABLE = "NOX_LAYERS_UPDATE_CONTRACTS"
FORMAT_VERSION = 1
DEEPEST = 100

_HOW = f"run the layer with `-- --update-contracts` (or pytest with {UPDATE_VARIABLE}=1) and commit the file"
_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", type(None): "null"}
_TYPES |= {dict: "object", list: "array"}
# What an MCP client acts on. Descriptions and titles are prose.
_TOOL_FIELDS = ("inputSchema", "outputSchema", "annotations")


def assert_contract(
    value: object, file: str | Path, *, exact: Iterable[str] = (), maps: Iterable[str] = ()
) -> None:
    """Fail with a diff unless ``value`` has the shape that ``file`` pins.

    ``exact`` names the paths whose values are pinned too, and ``maps`` the objects whose keys are data.
    """
    __tracebackhide__ = True
    file, data = Path(file), as_json(value)
    tools = _mcp_tools(data)
    shape = _Shape(exact, maps).of(data) if tools is None else tools
    pinned = _read(file) if file.exists() else None
    if pinned is not None and _text(pinned) == _text(shape):
        return
    if os.environ.get(UPDATE_VARIABLE) == "1":
        write_atomically(file, _text(shape).encode(errors="backslashreplace"))
        return
    if pinned is None:
        raise AssertionError(f"{file} does not exist. To pin this shape, {_HOW}.\n{_text(shape)}")
    old, new = (_text(side).replace(",\n", "\n").splitlines() for side in (pinned, shape))
    diff = "\n".join(difflib.unified_diff(old, new, "pinned", "now", lineterm=""))
    raise AssertionError(f"the shape in {file} has moved:\n{diff}\nIf that is meant, {_HOW}.")


def as_json(value: Any) -> Any:
    """Plain JSON data from a response, JSON text, a model or a dataclass."""
    if hasattr(value, "status_code"):
        value = value.content if hasattr(value, "content") else value.data
    elif isinstance(getattr(value, "status", None), int) and callable(getattr(value, "body", None)):
        value = value.body()  # Playwright's responses
    if not isinstance(value, str | bytes):
        try:
            value = json.dumps(value, default=_plain)
        except (TypeError, ValueError, RecursionError) as error:
            raise UserError(f"the value is not JSON: {error}") from None
    return parse_json(value, "the value")


def _plain(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        # As on the wire: MCP's models leave out what is not set.
        sparse = type(value).__module__.startswith("mcp")
        return value.model_dump(mode="json", by_alias=True, exclude_none=sparse)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    raise TypeError(f"it holds a {type(value).__name__}")


def child_path(path: str, key: str) -> str:
    return f"{path}.{key}" if key.isidentifier() else f"{path}[{json.dumps(key, ensure_ascii=False)}]"


def check_depth(depth: int) -> None:
    if depth > DEEPEST:
        raise UserError(f"the value is nested deeper than the limit of {DEEPEST} levels")


class _Shape:
    """The types found at each path."""

    def __init__(self, exact: Iterable[str], maps: Iterable[str]) -> None:
        self.exact, self.maps = listed_paths(exact), listed_paths(maps)
        self.found: dict[str, str] = {}

    def of(self, data: object) -> dict[str, str]:
        self._add("$", [data], 1, 0)
        for path in sorted((self.exact | self.maps) - self.found.keys()):
            raise AssertionError(f"the value has nothing at {path}. {nearest(path, self.found)}")
        return self.found

    def _add(self, path: str, values: list[Any], expected: int, depth: int) -> None:
        check_depth(depth)
        if path in self.exact:
            kinds = {f"= {json.dumps(value, sort_keys=True, ensure_ascii=False)}" for value in values}
        else:
            kinds = {_TYPES[kind] for kind in set(map(type, values))}
        self.found[path] = " | ".join([*sorted(kinds), *["absent"] * (len(values) < expected)])
        if "array" in kinds and (items := [i for value in values if type(value) is list for i in value]):
            self._add(f"{path}[]", items, 0, depth + 1)
        objects = [value for value in values if type(value) is dict] if "object" in kinds else []
        members: dict[str, list[Any]] = {}
        is_map = path in self.maps
        for value in objects:
            for key, member in value.items():
                members.setdefault("" if is_map else key, []).append(member)
        for key, found in members.items():
            inner = f"{path}.*" if is_map else child_path(path, key)
            self._add(inner, found, 0 if is_map else len(objects), depth + 1)


def listed_paths(given: Iterable[str]) -> set[str]:
    paths = [given] if isinstance(given, str) else given
    return {p if p.startswith("$") else f"${p}" if p.startswith("[") else f"$.{p}" for p in paths}


def _mcp_tools(data: Any) -> dict[str, Any] | None:
    """In a list of tools the names and schemas are the shape; the list's own shape would miss a rename."""
    for wrapper in ("result", "tools"):
        data = data.get(wrapper, data) if isinstance(data, dict) else data
    if not (isinstance(data, list) and data):
        return None
    if not all(isinstance(tool, dict) and {"name", "inputSchema"} <= tool.keys() for tool in data):
        return None
    tools = {
        f"tool {tool['name']}": {key: _tidy(tool[key], 0) for key in _TOOL_FIELDS if tool.get(key)}
        for tool in data
    }
    if len(tools) < len(data):
        raise AssertionError(f"two tools share a name: {sorted(str(tool['name']) for tool in data)}")
    return tools


def _tidy(schema: Any, depth: int) -> Any:
    """Without its prose, and with the order of ``required`` fixed."""
    check_depth(depth)
    if isinstance(schema, list):
        return [_tidy(item, depth + 1) for item in schema]
    if not isinstance(schema, dict):
        return schema
    tidied = {}
    for key, value in schema.items():
        if key == "required" and isinstance(value, list):
            tidied[key] = sorted(value, key=str)
        elif key in ("default", "const", "enum") and not (isinstance(value, dict) and "type" in value):
            tidied[key] = value
        # A property that is called "title" holds a schema, not a string.
        elif key not in ("description", "title") or not isinstance(value, str):
            tidied[key] = _tidy(value, depth + 1)
    return tidied


def _text(shape: object) -> str:
    whole = {"version": FORMAT_VERSION, "shape": shape}
    return json.dumps(whole, indent=2, sort_keys=True, ensure_ascii=False) + "\n"


def _read(file: Path) -> object:
    match read_json(file):
        case {"version": int(version)} if version > FORMAT_VERSION:
            raise UserError(
                f"{file} has format version {version}, which is newer than ours: upgrade nox-layers"
            )
        case {"version": int(), "shape": dict(shape)}:
            _tidy(shape, -2)  # For its check of the depth. A schema lies two levels down.
            return shape
    raise UserError(f"{file} is not a contract: move it away, or pin the shape in another file")
