"""Gives each process of a layer its own database, before the project is imported."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Iterator
from dataclasses import asdict
from types import ModuleType
from typing import Any

import pytest

from nox_layers.errors import UserError
from nox_layers.plugin import process
from nox_layers.plugin.isolation import allow
from nox_layers.plugin.migrations import trace
from nox_layers.plugin.postgres import pools
from nox_layers.plugin.postgres.connections import Connections
from nox_layers.plugin.reporting import plainly
from nox_layers.protocol import fill
from nox_layers.services.postgres.address import Address
from nox_layers.services.postgres.client import Line


class Database:
    """This worker's database."""

    def __init__(self, socket: str, schemes: dict[str, str], worker: str) -> None:
        self._line, self._schemes = Line(socket), schemes
        self.address = Address(**self._line.ask("lease", worker=worker))
        self.dsn = self.address.url()
        self._addresses: dict[str, Address] = {}

    @functools.cached_property
    def _connections(self) -> Connections:
        files = [
            vars(each).get("__file__") for each in list(sys.modules.values()) if type(each) is ModuleType
        ]
        own = [file for file in files if isinstance(file, str) and not file.startswith(trace.INSTALLED)]
        return Connections(self.address.port, self._line.ask("custom_settings", files=own))

    def reset(self, *, after_test: bool = False) -> None:
        """Undo every write. ``after_test`` also drops the databases that were made since the last reset."""
        pools.watch()
        with plainly(), self._connections.tidying(after_test=after_test) as tidy:
            pools.renew(self._line.ask("reset", tidy, after_test=after_test))

    def snapshot(self) -> None:
        """Take the present state as the one to reset to."""
        with self._connections.tidying(after_test=False) as tidy:
            self._line.ask("snapshot", tidy)

    @contextlib.contextmanager
    def empty(self) -> Iterator[str]:
        """The URL of a second, empty database; or of a schema, where we may not create a database."""
        made = self._line.ask("create_empty")
        address = Address(**made)
        self._addresses[address.url()] = address
        try:
            yield address.url()
        finally:
            self._line.ask("drop_empty", address=made)

    def load(self, dsn: str, file: str) -> None:
        """Run a file of SQL as ``schema`` is run."""
        self._line.ask("load", address=asdict(self._addresses[dsn]), file=os.path.abspath(file))

    def command_settings(self, dsn: str) -> tuple[dict[str, str], dict[str, str]]:
        """The variables and the placeholders for a command that is to use ``dsn``, from ``empty``."""
        address, templates = self._addresses[dsn], process.settings.env if process.settings else {}
        values = process.placeholders | address.placeholders()
        filled = {name: fill(text, values) for name, text in templates.items() if "{postgres." in text}
        return {**os.environ, **address.variables(self._schemes), **filled}, values

    def close(self) -> None:
        self._line.close()


_current: Database | None = None


def begin(name: str, options: dict[str, Any]) -> None:
    global _current
    if _current:
        _current.close()  # Only this fork's copy of the line.
    try:
        _current = Database(options["socket"], options["schemes"], name)
    except UserError as error:
        process.finding("postgres", str(error), fails=True)
        raise SystemExit(f"nox-layers: {error}") from None
    address = _current.address
    allow(os.environ, *address.endpoints)
    process.export(address.variables(options["schemes"]), address.placeholders())


def current() -> Database | None:
    """``None`` if the layer has no PostgreSQL."""
    return _current


def database() -> Database:
    """For a fixture that cannot do without: it fails the test with the remedy."""
    if _current:
        return _current
    if process.settings:
        remedy = f'set services = ["postgres"] under [tool.nox-layers.layers.{process.settings.layer}]'
        pytest.fail(
            f"this layer has no PostgreSQL: move the test to one that has, or {remedy}", pytrace=False
        )
    pytest.fail(
        "plain pytest starts no PostgreSQL, since the app would already have read its usual address: "
        "run this test's layer, as in `nox -s postgres -- -k NAME`",
        pytrace=False,
    )
