"""Which file is a test's cassette. The default is where pytest-recording keeps it."""

from __future__ import annotations

import os
import re
import zlib
from pathlib import Path

import pytest

from nox_layers.fakes.cassettes import FIRST_LINE

FOLDER = "cassettes"
SUFFIXES = (".yaml", ".yml", ".json")
_LONGEST_NAME = 180


def cassette_path(item: pytest.Item) -> Path:
    folder = item.path.parent / FOLDER
    if name := given_name(item):
        return folder / name if name.lower().endswith(SUFFIXES) else _existing(folder, name)
    folder /= item.path.stem
    classes = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
    name = ".".join([*classes, item.name])
    safe = re.sub(r"""[<>?%*:|"'/\\\x00-\x1f]""", "-", name)
    fits = len(safe.encode()) <= _LONGEST_NAME
    if safe == name and fits:
        return _existing(folder, name)
    if len(safe.encode()) < 250 and (theirs := _existing(folder, safe)).exists() and not is_ours(theirs):
        return theirs
    # Two tests' names may differ only in what was replaced or cut.
    short = safe.encode()[:_LONGEST_NAME].decode(errors="ignore")
    return folder / f"{short}-{zlib.crc32(name.encode()):08x}.yaml"


def given_name(item: pytest.Item) -> str | None:
    marker = item.get_closest_marker("cassette")
    return str(marker.args[0]) if marker and marker.args else None


def is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        return FIRST_LINE.strip() in file.readline(100)


def _existing(folder: Path, name: str) -> Path:
    paths = [folder / (name + suffix) for suffix in SUFFIXES]
    return next(filter(os.path.isfile, paths), paths[0])
