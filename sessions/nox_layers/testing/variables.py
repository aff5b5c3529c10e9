"""Secrets from the environment."""

from __future__ import annotations

import os
from typing import TypeVar

from nox_layers.errors import UserError
from nox_layers.testing.logs import log

T = TypeVar("T")


def secret(name: str, *other_names: str) -> str:
    """The first of the variables that is set. With none, the test fails: a skip would look like a pass."""
    __tracebackhide__ = True
    for candidate in (name, *other_names):
        if value := os.environ.get(candidate, "").strip():
            return value
    raise UserError(
        f"set {' or '.join((name, *other_names))}. A provider's key reaches a layer only if "
        "the layer lists it in needs-env."
    )


def credentials(user: str, password: str, default: T | None = None) -> tuple[str, str] | T | None:
    """The two variables' values if both are set, and otherwise ``default``: never half of each."""
    unset = [name for name in (user, password) if not os.environ.get(name, "").strip()]
    if len(unset) == 1:
        log.warning("%s is not set, so neither %s nor %s is used", unset[0], user, password)
    return default if unset else (os.environ[user], os.environ[password])
