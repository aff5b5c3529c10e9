"""Refuses too many workers for the server's limit, when only pytest knows their number: -n, or "auto"."""

from __future__ import annotations

from collections.abc import Sized

import pytest

from nox_layers.errors import UserError
from nox_layers.plugin import process
from nox_layers.plugin.providers import refuse_crowding


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_xdist_setupnodes(specs: Sized) -> None:
    try:
        refuse_crowding(len(specs), **process.options(__name__))
    except UserError as error:
        raise pytest.UsageError(str(error)) from None
