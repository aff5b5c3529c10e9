"""Reads a project's text and TOML files, turning their faults into messages."""

import functools
import re
import tomllib
from pathlib import Path
from typing import Any

from nox_layers.config.shapes import check_shapes
from nox_layers.errors import UserError

SIZE_LIMIT = 32 * 1024 * 1024
#: tomllib's memory grows with the square of a key's parts.
_DEEP_KEY = r"""\n[ \t[]*+(?:[\w"' -]++\.){1000}"""


def read_text(path: Path) -> str:
    """The file's text; empty if there is no such file."""
    try:
        if path.stat().st_size > SIZE_LIMIT:
            raise UserError(f"{path} is larger than {SIZE_LIMIT >> 20} MiB: split it, or move it away")
        text = path.read_text(encoding="utf-8-sig")
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return ""
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    if "\0" in text:
        raise UserError(f"{path} holds NUL bytes: restore it, or save it as UTF-8")
    return text


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return _parse_toml(path, read_text(path))
    except ValueError as error:
        raise UserError(f"{path} is not valid TOML: {error}") from None
    except RecursionError:
        raise UserError(f"{path} nests its values too deeply to read: flatten them") from None


@functools.lru_cache(maxsize=64)
def _parse_toml(path: Path, text: str) -> dict[str, Any]:
    if re.search(_DEEP_KEY, f"\n{text}"):
        raise RecursionError
    data = tomllib.loads(text)
    if path.name == "pyproject.toml":
        check_shapes(path, data)
    return data


def read_ini(path: Path) -> dict[str, dict[str, str]]:
    if not (text := read_text(path)):
        return {}
    import configparser

    parser = configparser.ConfigParser(interpolation=None, strict=False, allow_no_value=True)
    try:
        parser.read_string(text, str(path))
    except configparser.Error as error:
        raise UserError(f"{path} is not a valid INI file: {error.message}") from None
    return {name: {key: value or "" for key, value in parser[name].items()} for name in parser.sections()}


def table(data: dict[str, Any], *keys: str) -> dict[str, Any]:
    """The table at ``keys``; empty if it is absent, or is not a table."""
    for key in keys:
        value = data.get(key)
        data = value if isinstance(value, dict) else {}
    return data
