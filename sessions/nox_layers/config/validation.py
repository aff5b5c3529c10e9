"""Checks a table against its model, and words the first fault for the person who typed it."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from nox_layers.errors import UserError, nearest

T = TypeVar("T")
_WORDS = {
    "array": "a list",
    "object": "a table",
    "str": "a string",
    "bool": "true or false",
    "int": "a whole number",
    "float": "a number",
}


class ConfigError(UserError):
    def __init__(self, file: Path, key: str, problem: str) -> None:
        super().__init__(f"{file}: {key}: {problem}")


def refuse_unknown_keys(file: Path, where: str, data: Iterable[str], valid: Iterable[str]) -> None:
    known = set(valid)
    for key in data:
        if key not in known:
            raise ConfigError(file, f"{where}.{key}", f"unknown key. {nearest(key.replace('_', '-'), known)}")


def convert(file: Path, where: str, data: object, model: type[T]) -> T:
    try:
        return msgspec.convert(data, model)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$")
    place = place.rstrip("`")
    if "[...]" in place:
        place = _name_the_entry(data, place, model)
    if unknown := re.fullmatch("Object contains unknown field `(.*)`", problem, re.DOTALL):
        refuse_unknown_keys(file, where + place, [unknown[1]], _choices(model, place))
    if value := re.fullmatch("Invalid enum value '?(.*?)'?", problem, re.DOTALL):
        problem = f"{value[1]!r} is not valid. {nearest(value[1], _choices(model, place))}"
    elif types := re.fullmatch(r"Expected `([\w |]+)`, got `(\w+)`", problem):
        expected = " or ".join(_WORDS.get(word, word) for word in types[1].split(" | ") if word != "null")
        problem = f"write {expected} here, not {_WORDS.get(types[2], types[2])}"
        if types[2] == "str" and "array" in types[1]:
            problem += '; a list is written ["one", "two"]'
    raise ConfigError(file, where + place, problem)


def _name_the_entry(data: Any, place: str, model: type) -> str:
    """msgspec does not say which entry of a table is at fault, so try each alone."""
    key = place.partition("[...]")[0].lstrip(".")
    entries = data.get(key) if key else data
    for name, value in entries.items() if isinstance(entries, dict) else []:
        try:
            msgspec.convert({**data, key: {name: value}} if key else {name: value}, model)
        except msgspec.ValidationError:
            return place.replace("[...]", f".{name}", 1)
    return place.replace("[...]", "")


def _choices(model: type, place: str) -> list[str]:
    """The keys or the values that are valid at ``place``."""
    from msgspec import inspect

    def options(info: Any) -> list[Any]:
        if isinstance(info, inspect.Metadata):
            return options(info.type)
        return [one for each in info.types for one in options(each)] if hasattr(info, "types") else [info]

    infos = options(inspect.type_info(model))
    for step in re.findall(r"[^.\[\]]+", place):
        inner = [
            field.type for info in infos for field in getattr(info, "fields", []) if field.encode_name == step
        ]
        inner += [
            getattr(info, name)
            for info in infos
            for name in ("item_type", "value_type")
            if hasattr(info, name)
        ]
        infos = [one for info in inner for one in options(info)]
    keys = [field.encode_name for info in infos for field in getattr(info, "fields", [])]
    return keys + [str(value) for info in infos for value in getattr(info, "values", [])]
