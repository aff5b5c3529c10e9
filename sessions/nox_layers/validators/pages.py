"""What a Markdown page holds. It is remembered, as parsing is nearly all of the check's time."""

import functools
import importlib.util
import os
from pathlib import Path

import msgspec

from nox_layers.tree import digest, read_cache, write_cache
from nox_layers.validators.problems import Problem, read_text

_PARSERS = ("markdown_it", "nox_layers.validators.markdown")


class Page(msgspec.Struct):
    #: The keys that have a value, or ``None`` without front matter.
    front_matter: set[str] | None = None
    anchors: set[str] = set()
    #: Each with its line. Images are links too.
    links: list[tuple[int, str]] = []
    code: list[tuple[int, str]] = []
    problems: list[Problem] = []


def read_page(file: Path, cache: Path | None) -> Page:
    text = read_text(file)
    key = digest([_parsers(), text])
    entry = cache and cache / f"{digest(file)}.json"
    if entry and (known := read_cache(entry).get(key)):
        return msgspec.convert(known, Page)
    from nox_layers.validators.markdown import parse_page

    page = parse_page(text)
    if entry:
        write_cache(entry, {key: msgspec.to_builtins(page)})
    return page


@functools.cache
def _parsers() -> list[int]:
    """Changes when either is upgraded."""
    specs = map(importlib.util.find_spec, _PARSERS)
    return [os.stat(spec.origin).st_mtime_ns for spec in specs if spec and spec.origin]
