"""Takes secrets out of what a run leaves: its records, its results, and every other text file."""

import bisect
import contextlib
import itertools
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from nox_layers.evidence.records import Record
from nox_layers.evidence.secrets import Scrubber, is_text, scrub_json_strings
from nox_layers.system.files import write_atomically

#: What a layer's process printed, in its record's folder. It is scrubbed as it is written.
OUTPUT = "output.log"

Scrub = Callable[[str], str]
#: Fields that we fill with our own words and names, and find files by.
_STRUCTURE = {"name", "layer", "status", "outcome", "verdict", "folder", "path", "kind", "revision", "digest"}


def scrub_job(record: Record, folder: Path, scrubber: Scrubber) -> None:
    scrub = _Distinct(scrubber)
    _scrub_fields(record, scrub)
    for parent, _, names in os.walk(folder):
        for name in names:
            if not (file := Path(parent, name)).is_symlink() and file.is_file():
                _scrub_file(file, scrubber, scrub)


def scrub_cache(folder: Path, scrubber: Scrubber) -> None:
    """The workers keep tests' names from run to run. A name that no longer matches costs only a guess."""

    def scrub(test: str) -> str:
        name, bracket, parameters = test.partition("[")
        return name + bracket + scrubber(parameters)

    for file in (folder / "timings.json", folder / "trust.json"):
        with contextlib.suppress(FileNotFoundError, ValueError):
            if any(scrubber.spans(text := file.read_text(encoding="utf-8"))):
                write_atomically(file, scrub_json_strings(text, scrub).encode())


class _Distinct:
    """Keeps two test ids apart when they differ only in a secret."""

    def __init__(self, scrubber: Scrubber) -> None:
        self._scrubber = scrubber
        self._ids: dict[str, dict[str, int]] = {}

    def __call__(self, text: str) -> str:
        test, bracket, parameters = text.partition("[")
        if "::" not in test or any(map(str.isspace, test.rpartition("::")[2])) or "\n" in text:
            return self._scrubber(text)
        if (clean := self._scrubber(parameters)) == parameters:
            return text
        alike = self._ids.setdefault(clean := f"{test}{bracket}{clean}", {})
        number = alike.setdefault(text, len(alike) + 1)
        return f"{clean}~{number}" if number > 1 else clean


def _scrub_fields(value: Any, scrub: Scrub) -> Any:
    if isinstance(value, str):
        return scrub(value) if value else value
    if isinstance(value, msgspec.Struct):
        for field in set(value.__struct_fields__) - _STRUCTURE:
            msgspec.structs.force_setattr(value, field, _scrub_fields(getattr(value, field), scrub))
    elif isinstance(value, list):
        return [_scrub_fields(item, scrub) for item in value]
    elif isinstance(value, dict):
        return {key: item if key in _STRUCTURE else _scrub_fields(item, scrub) for key, item in value.items()}
    return value


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


def _scrub_file(file: Path, scrubber: Scrubber, scrub: Scrub) -> None:
    if file.suffix == ".zip":
        from nox_layers.evidence.archives import scrub_archive

        scrub_archive(file, scrubber)
        return
    with file.open("rb") as stream:
        data = stream.read(4096)
        if not is_text(data) and file.suffix not in (".log", ".txt"):
            return
        data += stream.read()
    text = data.decode("utf-8", "surrogateescape")
    clean = _scrub_lines(text, scrubber, scrub) if file.suffix == ".jsonl" else scrubber(text)
    if clean != text:
        write_atomically(file, clean.encode("utf-8", "surrogateescape"))


def _with_secrets(texts: list[str], scrubber: Scrubber) -> set[int]:
    """The indexes of those that hold a secret. One search of them all is far quicker than one of each."""
    spans = list(scrubber.spans("\n".join(texts)))
    ends = list(itertools.accumulate(len(text) + 1 for text in texts)) if spans else []
    return {
        index
        for start, end, _ in spans
        for index in range(bisect.bisect(ends, start), bisect.bisect(ends, end) + 1)
    }


def _scrub_lines(text: str, scrubber: Scrubber, scrub: Scrub) -> str:
    lines = text.split("\n")
    unescaped = ["\n".join(_strings(_decode(line) or line)) if "\\" in line else line for line in lines]
    for index in sorted(_with_secrets(unescaped, scrubber)):
        lines[index] = _scrub_line(lines[index], scrubber, scrub)
    return "\n".join(lines)


def _decode(line: str) -> Any:
    # Unlike msgspec, json takes the lone surrogates that test output may hold.
    try:
        return json.loads(line)
    except ValueError:
        return None


def _scrub_line(line: str, scrubber: Scrubber, scrub: Scrub) -> str:
    """Scrubs inside each string, so that the line is still JSON."""
    if (value := _decode(line)) is None:
        return scrubber(line)
    strings = list(_strings(value))
    if not (found := {strings[index] for index in _with_secrets(strings, scrubber)}):
        return line
    clean = _scrub_fields(value, lambda text: scrub(text) if text in found else text)
    if isinstance(value, list) and value[0] == "result":
        clean[0], clean[2] = value[0], value[2]
    return json.dumps(clean)
