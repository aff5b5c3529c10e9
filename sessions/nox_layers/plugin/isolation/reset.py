"""``reset``: clear the project's named containers, and call its named functions, before each test."""

from __future__ import annotations

import inspect
import pkgutil
from collections.abc import Callable

import pytest

from nox_layers.plugin import process

FORM = "write 'package.module:name', which names a container to clear or a function to call"


def action(target: str) -> Callable[[], object]:
    """Looked up each time, as the project may bind the name anew."""
    try:
        found = pkgutil.resolve_name(target)
    except (ImportError, AttributeError) as error:
        raise LookupError(f"cannot reset {target!r}: {error}; {FORM}") from None
    clear: object = getattr(found, "cache_clear", None) or getattr(found, "clear", found)
    if not callable(clear):
        raise LookupError(f"cannot reset {target!r}: {type(found).__name__} has no clear(); {FORM}")
    return clear


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    # Before the first test too, or it would matter which test a worker got first.
    for target in process.options(__name__)["targets"]:
        try:
            clear = action(target)
        except LookupError as error:
            item.session.shouldfail = str(error)
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        if inspect.iscoroutine(result := clear()):
            from nox_layers.fakes.clock import finish

            finish(result)
