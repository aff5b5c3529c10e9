"""Cassette files, in vcrpy's format version 1."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import yaml

from nox_layers.fakes.cassettes import FIRST_LINE
from nox_layers.fakes.cassettes.messages import (
    MOST_BYTES,
    CassetteError,
    Exchange,
    as_text,
    request_of,
    response_of,
    vcr_response,
)
from nox_layers.fakes.cassettes.scrubbing import Scrubber
from nox_layers.files import write_atomically

VERSION = 1
MOST_DEPTH = 100

_PYTHON = "tag:yaml.org,2002:python/"
_Loader: Any = type("Loader", (getattr(yaml, "CSafeLoader", yaml.SafeLoader),), {})
_Dumper: Any = getattr(yaml, "CSafeDumper", yaml.SafeDumper)


def _pickled_body(field: str) -> Any:
    def construct(loader: Any, node: yaml.Node) -> object:
        is_list = isinstance(node, yaml.SequenceNode)
        values = (
            loader.construct_sequence(node, True) if is_list else loader.construct_mapping(node, True)[field]
        )
        return iter(values[0]) if isinstance(values[0], list) else values[0]

    return construct


# The Python objects that vcrpy writes, read as plain data.
for _tag, _construct in {
    "str": _Loader.construct_yaml_str,
    "unicode": _Loader.construct_yaml_str,
    "tuple": lambda loader, node: loader.construct_sequence(node, True),
    "object/new:_io.BytesIO": _pickled_body("state"),
    "object/apply:builtins.iter": _pickled_body("args"),
}.items():
    _Loader.add_constructor(_PYTHON + _tag, _construct)


def load(path: Path) -> list[Exchange]:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise ValueError(f"it is over the limit of {MOST_BYTES >> 20} MiB")
        text = path.read_bytes()
        data = json.loads(text) if path.suffix.lower() == ".json" else _parse_yaml(text)
        if not isinstance(data, dict) or not isinstance(data.get("interactions"), list):
            raise ValueError("it has no list of interactions")
        if data.get("version", VERSION) != VERSION:
            raise ValueError(f"its format is version {data['version']!r}, and this release reads {VERSION}")
        return [_exchange(number, entry) for number, entry in enumerate(data["interactions"], 1)]
    except (OSError, ValueError, LookupError, RecursionError, yaml.YAMLError, CassetteError) as error:
        why = " ".join(str(error).replace('in "<byte string>", ', "at ").split())
        raise CassetteError(
            f"cannot read the cassette {path}: {why}. "
            "It is left as it is: restore it, or delete it and record again"
        ) from None


def save(path: Path, exchanges: list[Exchange], scrubber: Scrubber) -> None:
    """The only way to a file: scrub, scan, then replace the file in one step."""

    def readable(body: bytes) -> str | bytes:
        return body if (text := as_text(body)) is None else text

    try:
        interactions = [
            {
                "request": {
                    "method": request.method,
                    "uri": request.uri,
                    "headers": request.headers,
                    "body": readable(request.body) or None,
                },
                "response": vcr_response(response) | {"body": {"string": readable(response.body)}},
            }
            for request, response in scrubber.clean(exchanges)
        ]
        data = {"version": VERSION, "interactions": interactions}
        if path.suffix.lower() == ".json":
            text = json.dumps(data, indent=2, default=_refuse_binary).encode() + b"\n"
        else:
            text = FIRST_LINE + yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True).encode()
        if len(text) > MOST_BYTES:
            raise CassetteError(f"it would be over the limit of {MOST_BYTES >> 20} MiB")
        write_atomically(path, text)
    except (CassetteError, OSError, UnicodeError) as error:
        raise CassetteError(f"the cassette {path} was not saved: {error}") from None


def _refuse_binary(body: object) -> None:
    raise CassetteError("JSON cannot hold a binary body, so give the file a name that ends in .yaml")


def _exchange(number: int, entry: Any) -> Exchange:
    try:
        asked = entry["request"]
        request = request_of(asked["method"], str(asked["uri"]), asked.get("headers"), asked.get("body"))
        return request, response_of(entry["response"])
    except KeyError as error:
        raise ValueError(f"interaction {number} has no {error}") from None
    except (TypeError, AttributeError, ValueError):
        raise ValueError(f"interaction {number} is not a request and a response") from None


def _parse_yaml(text: bytes) -> object:
    """Measure first: libyaml crashes on deep nesting, and a few aliases can stand for gigabytes."""
    size, anchors = 0, dict[str | None, int]()
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.ScalarEvent):
            anchors[event.anchor] = len(event.value) + 1
            size += anchors[event.anchor]
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, size))
            size += 1
            if len(opened) > MOST_DEPTH:
                raise ValueError(f"it nests deeper than the limit of {MOST_DEPTH}")
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            anchors[anchor] = size - before
        elif (
            isinstance(event, yaml.AliasEvent) and (size := size + anchors.get(event.anchor, 0)) > MOST_BYTES
        ):
            raise ValueError(f"its aliases expand past the limit of {MOST_BYTES >> 20} MiB")
    return yaml.load(text, _Loader)
