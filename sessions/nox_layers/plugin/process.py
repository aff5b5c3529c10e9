"""The life of one process that collects or runs tests. Standard library only.

A module named in ``Settings.plugins`` may define, besides pytest's hooks and fixtures:

``begin(name, options)``
    Called before any project import, in the main process ("main") and in each worker ("gw0", ...).
    A forked worker calls it again under its own name. It may call ``export`` and ``at_end``.
"""

from __future__ import annotations

import importlib
import json
import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

from nox_layers import protocol

MAIN = "main"

#: ``None`` under plain pytest.
settings: protocol.Settings | None = None
name = MAIN
placeholders: dict[str, str] = {}
#: Variables that differ between workers. Collection that reads one cannot be shared by forking.
per_worker_variables: set[str] = set()
#: The id of the test that is running, set-up and teardown included.
current_test: str | None = None

_begun: int | None = None
_clean_up = ExitStack()


def begin(layer_settings: protocol.Settings, process_name: str) -> None:
    """Give this process what is its own. A second call in one process does nothing."""
    global settings, name, _begun, _clean_up
    if _begun == os.getpid():
        return
    # A fresh stack: a fork must not clean up what its parent owns.
    settings, name, _begun, _clean_up = layer_settings, process_name, os.getpid(), ExitStack()
    placeholders.update(settings.placeholders)
    for module, module_options in settings.plugins.items():
        if hook := getattr(importlib.import_module(module), "begin", None):
            hook(name, module_options)


def export(variables: Mapping[str, str], values: Mapping[str, str] | None = None) -> None:
    """Set this worker's variables, and the layer's ``env`` entries that use the placeholder ``values``."""
    placeholders.update(values or {})
    templates = settings.env if settings else {}
    filled = {
        key: protocol.fill(text, placeholders)
        for key, text in templates.items()
        if any(f"{{{placeholder}}}" in text for placeholder in values or {})
    }
    os.environ.update({**variables, **filled})
    per_worker_variables.update(variables, filled)


def at_end(clean_up: Callable[[], object]) -> None:
    """Run ``clean_up`` when this process ends, after users' exit handlers; the latest first."""
    _clean_up.callback(clean_up)


def end() -> None:
    if _begun == os.getpid():
        _clean_up.close()


def options(module: str) -> dict[str, Any]:
    """What nox's process passed to a plugin module; empty under plain pytest."""
    return settings.plugins.get(module, {}) if settings else {}


def finding(
    kind: str, text: str, *, path: str | None = None, quiet: bool = False, fails: bool = False
) -> None:
    """Add to the layer's record, from any process or thread. ``path`` starts at ``settings.folder``."""
    if settings is None:
        return
    entry = {"kind": kind, "text": text, "test": current_test, "path": path, "quiet": quiet, "fails": fails}
    with open(os.path.join(settings.folder, protocol.FINDINGS.format(os.getpid())), "ab") as file:
        file.write(json.dumps(entry).encode() + b"\n")
