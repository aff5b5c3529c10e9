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
from nox_layers.fakes.cassettes.yaml_reader import read_yaml
from nox_layers.system.files import write_atomically

VERSION = 1

_Dumper: Any = getattr(yaml, "CSafeDumper", yaml.SafeDumper)


class _Newer(CassetteError):
    """Unlike a damaged cassette, it must not be deleted."""


def load(path: Path) -> list[Exchange]:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise ValueError(f"it is over the limit of {MOST_BYTES >> 20} MiB")
        text = path.read_bytes()
        data = json.loads(text) if path.suffix.lower() == ".json" else read_yaml(text)
        version = str(data.get("version", VERSION)) if isinstance(data, dict) else ""
        if version.isdecimal() and int(version) > VERSION:
            raise _Newer(f"{path} has format version {version}, which is newer than ours: upgrade nox-layers")
        if not isinstance(data, dict) or not isinstance(data.get("interactions"), list):
            raise ValueError("it has no list of interactions")
        if version != str(VERSION):
            raise ValueError(f"its format is version {version!r}, and this release reads {VERSION}")
        return [_exchange(number, entry) for number, entry in enumerate(data["interactions"], 1)]
    except _Newer:
        raise
    except (
        OSError,
        ValueError,
        LookupError,
        TypeError,
        RecursionError,
        yaml.YAMLError,
        CassetteError,
    ) as error:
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
            # One at a time, as the dumper's memory is many times the size of what it is given.
            items = (
                yaml.dump([each], None, _Dumper, sort_keys=False, allow_unicode=True) for each in interactions
            )
            text = FIRST_LINE + f"version: {VERSION}\ninteractions:\n{''.join(items)}".encode()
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
