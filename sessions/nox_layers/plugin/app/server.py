"""A worker's app server: what tests see of it, and how it is made fresh for each."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from nox_layers import protocol
from nox_layers.errors import UserError
from nox_layers.plugin import isolation, process, sqlite
from nox_layers.plugin.sqlite.file import SqliteFile
from nox_layers.services.app.server import App, ServerOptions

_Variant = tuple[dict[str, str], list[str]]


class AppServer:
    """The ``app_server`` fixture. Tests use what comes before ``boot``; the rest is for our hooks."""

    def __init__(self, options: ServerOptions) -> None:
        self.app = App(options)
        #: The ``addfinalizer`` of the running test, then of each fixture that is being set up.
        self.scopes: list[Callable[[Callable[[], object]], object]] = []
        self.restarts = 0
        self.keeps_log = False
        self._sqlite = SqliteFile(self.app.db_path, self.app.scratch.path / "seeded.sqlite3")
        self._databases: list[Any] = [self._sqlite]
        self._booted: Future[None] | None = None
        self._has_served = False
        self._env: dict[str, str] = {}
        #: The settings that tests and fixtures have asked for, the innermost last, and those in force.
        self._wanted: list[_Variant] = [({}, [])]
        self._variant = self._wanted[0]
        self._export()
        if process.name == process.MAIN:
            # It may never run a test, and an open socket would keep workers from being forked.
            self.app.ports.release()

    @property
    def url(self) -> str:
        return self.app.url

    @property
    def port(self) -> int:
        return self.app.ports.port

    @property
    def spare_ports(self) -> range:
        return self.app.ports.spare

    @property
    def work_dir(self) -> Path:
        return Path(self.app.placeholders["work_dir"])

    @property
    def db_path(self) -> Path:
        return self.app.db_path

    def log(self) -> str:
        """What the server has written during this test."""
        return self.app.log.read() if self.app.log else ""

    def restart(self, *, env: Mapping[str, str] | None = None, args: Sequence[str] = ()) -> None:
        """Start again at the same address, on the same data, with more variables or arguments.

        They hold until the test or fixture that called this ends.
        """
        variables, words = self._wanted[-1]
        variant = (variables | dict(env or {}), [*words, *args])
        self._wanted.append(variant)
        self.scopes[-1](lambda: self._wanted.remove(variant))
        self.restarts += 1
        self._start()

    def keep_state(self) -> None:
        """Make the database's present state the one that each test starts from."""
        for database in self._databases if self.app.options.seed else []:
            database.snapshot()

    def boot(self) -> Future[None]:
        """Begin to start, once, beside whatever the worker does next."""
        if self._booted is None:
            assert process.settings
            if not self.app.ports.claim():
                self.app.ports.choose(len(self.spare_ports))
                self._export()
            if "nox_layers.plugin.postgres" in process.settings.plugins:
                from nox_layers.plugin.postgres import current

                self._databases.append(current())
            # Taken now, so that a test's changes to the environment never reach a later server.
            self._env = dict(os.environ)
            booted = self._booted = Future()
            log = Path(process.settings.folder, f"server-{process.name}.log")

            def start() -> None:
                try:
                    if problem := sqlite.options().problem:
                        raise UserError(problem)
                    sqlite.copy_migrated(self.db_path)
                    self.app.boot(log, self._env, process.placeholders)
                    booted.set_result(None)
                except BaseException as error:
                    booted.set_exception(error)

            threading.Thread(target=start, name="nox-layers-app", daemon=True).start()
        return self._booted

    def freshen(self) -> None:
        """Have it ready, with the settings that are wanted and the state that was kept."""
        self.boot().result()
        assert self.app.log
        is_stale = self._variant != self._wanted[-1] or not self.app.running
        if is_stale:
            self.app.stop()
        if not self._has_served:
            self._has_served = True
            self.keep_state()
            options = self.app.options
            if options.seed and not (options.reset_url or self._databases[1:] or self.db_path.exists()):
                process.finding("server", "Nothing is reset between tests: `seed` did not write to {db_path}")
        elif self.app.options.seed:
            for database in self._databases:
                database.reset()
        if is_stale:
            self._start()
        self.app.call_reset_url()
        self.app.log.mark()

    def close(self) -> None:
        self._sqlite.close()
        self.app.close()
        if self.app.log and not self.keeps_log:
            self.app.log.path.unlink()

    def _export(self) -> None:
        process.export({"APP_URL": self.url}, self.app.placeholders)
        isolation.allow(os.environ, *self.app.addresses)

    def _start(self) -> None:
        self._variant = variables, args = self._wanted[-1]
        filled = {name: protocol.fill(value, process.placeholders) for name, value in variables.items()}
        self.app.start(self._env | filled, process.placeholders, args)
