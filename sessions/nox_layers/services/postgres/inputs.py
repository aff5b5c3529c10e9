"""What ``migrate`` was seen to use."""

from __future__ import annotations

import contextlib
import importlib.util
import json
import os
import re
from pathlib import Path

from nox_layers.plugin.app import migrating
from nox_layers.services.postgres.client import Spec

_SETTINGS_FILES = (".ini", ".cfg", ".toml", ".env", ".yml", ".yaml", ".json", ".conf", ".py")
_ADDRESS = re.compile(rb"(postgres(ql)?|sqlite)(\+\w+)?://|db\.backends\.")


def read_trace(folder: str) -> dict[str, set[str]]:
    """Empty if no Python process reported."""
    trace: dict[str, set[str]] = {}
    for file in Path(folder).glob("*.json"):
        for kind, items in json.loads(file.read_bytes()).items():
            trace.setdefault(kind, set()).update(items)
    if trace:
        trace["read"] = set(map(_source, trace["read"])) - trace["written"]
    return trace


def _source(path: str) -> str:
    with contextlib.suppress(ValueError):
        return importlib.util.source_from_cache(path)
    return path


def explain_untouched(spec: Spec) -> str:
    trace = read_trace(spec.env[migrating.VARIABLE])
    ours = str(Path(__file__).parents[2])
    files = [
        path for path in trace.get("read", ()) if path.endswith(_SETTINGS_FILES) and not path.startswith(ours)
    ]
    if naming := [os.path.relpath(path, spec.cwd) for path in sorted(files) if _names_a_database(path)]:
        where = f"It probably went to the address in {' or '.join(naming[:3])}"
    else:
        where = "It probably went to an address in its own settings, or found no migrations"
    return (
        f"`{' '.join(spec.migrate or [])}` succeeded but left our database untouched. {where}. Have it read "
        f"{next(iter(spec.schemes), 'PGHOST')}, or name its variable in url-env"
    )


def _names_a_database(path: str) -> bool:
    with contextlib.suppress(OSError):
        return bool(_ADDRESS.search(Path(path).read_bytes()))
    return False
