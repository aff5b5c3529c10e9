"""JSON that users wrote, with a plain error for each way in which it can be wrong."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from nox_layers.errors import UserError


def parse_json(text: str | bytes, source: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise UserError(f"{source} is not valid JSON: {error}") from None
    except RecursionError:
        raise UserError(f"{source} is nested too deeply") from None


def read_json(file: Path, most_mib: int = 32) -> Any:
    try:
        if file.stat().st_size > most_mib << 20:
            raise UserError(f"{file} is larger than {most_mib} MiB, which is the limit")
        return parse_json(file.read_bytes(), str(file))
    except OSError as error:
        raise UserError(f"cannot read {file}: {error.strerror}") from None
