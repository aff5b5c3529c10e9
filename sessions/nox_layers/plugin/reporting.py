"""How our fixtures tell of problems. Loaded in every run."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from nox_layers.errors import UserError
from nox_layers.plugin import process


@contextlib.contextmanager
def plainly() -> Iterator[None]:
    """Fail the test with a ``UserError``'s message alone."""
    try:
        yield
    except UserError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None


def watch_for_failure(request: pytest.FixtureRequest) -> Callable[[], bool]:
    """Call it as a fixture is set up; the result says at teardown whether the test failed."""
    before = request.session.testsfailed
    return lambda: request.session.testsfailed > before


def keep(kind: str, text: str, name: str, data: bytes, *, quiet: bool = True) -> None:
    """Save a file of evidence in the layer's folder, under a name like ``name``. Plain pytest keeps none."""
    if process.settings:
        stem, suffix = os.path.splitext(re.sub(r"[^\w.-]+", "-", name, flags=re.ASCII)[-100:])
        path = f"{kind}/{stem}-{os.urandom(3).hex()}{suffix}"
        file = Path(process.settings.folder, path)
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(data)
        process.finding(kind, text, path=path, quiet=quiet)
