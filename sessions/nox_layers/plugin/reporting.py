"""How our fixtures tell of problems. Loaded in every run."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator

import pytest

from nox_layers.errors import UserError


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
