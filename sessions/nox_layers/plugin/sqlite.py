"""This process's throwaway SQLite file. Its path is exported before any project import, and never changes."""

from __future__ import annotations

import atexit
import contextlib
import gc
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nox_layers import protocol
from nox_layers.errors import UserError
from nox_layers.plugin import process, sqlite_guard
from nox_layers.plugin.app_options import AppOptions

if TYPE_CHECKING:
    from nox_layers.services.app_sqlite import SqliteFile

_options: AppOptions | None = None
_current: Database | None = None


def begin(name: str, given: dict[str, Any]) -> None:
    global _options, _current
    _options, _current = AppOptions(**given), None
    process.placeholders.pop("db_path", None)
    if _options.variables:
        current()


def begin_plainly(folder: Path) -> None:
    """Under plain pytest too, an app that reads its variable at import must get our file."""
    if _options is None:
        begin(process.MAIN, vars(AppOptions.for_plain_pytest(folder)))


def options() -> AppOptions:
    begin_plainly(Path.cwd())  # For a plugin that a conftest loaded late.
    assert _options
    return _options


def current() -> Database:
    global _current
    _current = _current or Database()
    return _current


class Database:
    def __init__(self) -> None:
        from nox_layers.services.scratch import Scratch

        scratch = Scratch("sqlite")
        (process.at_end if process.settings else atexit.register)(scratch.close)
        self.folder = scratch.path
        self._fresh = self.folder / "fresh.sqlite3"
        self._file: SqliteFile | None = None
        self._is_built = False
        path = self.folder / "test.sqlite3"
        if process.settings:  # So that they follow, should an app server export a file of its own.
            process.settings.env.update(options().variables)
        if "db_path" not in process.placeholders:
            process.export(self.variables(path), {"db_path": str(path)})
        if options().variables:
            others = [os.path.join(options().cwd, other) for other in options().other_databases]
            sqlite_guard.install(options().cwd, [str(self.folder.parent), *others])

    @property
    def path(self) -> Path:
        return Path(process.placeholders["db_path"])

    @property
    def _is_ours(self) -> bool:
        """An app server's file is reset with the server."""
        return self.path.parent == self.folder

    def variables(self, path: Path) -> dict[str, str]:
        values = process.placeholders | {"db_path": str(path)}
        return {name: protocol.fill(text, values) for name, text in options().variables.items()}

    def build(self) -> None:
        """Make the copy that each test starts from, if the layer says how."""
        if self._is_ours and not options().postgres and (options().migrate or options().schema):
            from nox_layers.plugin.migrations.targets import SqliteTarget

            SqliteTarget(self._fresh).build()
            self._is_built = True

    def reset(self) -> None:
        """In place, so that connections which the app has pooled keep working."""
        from nox_layers.services.app_sqlite import SqliteFile

        if not self._is_ours:
            return
        if self._file is None:
            self._file = SqliteFile(self.path, self._fresh)
            (process.at_end if process.settings else atexit.register)(self._file.close)
            if not self._is_built:  # Then the schema is whatever the app made as it was imported.
                self._file.snapshot()
        if not self._is_free():
            self._free()
        self._file.reset()

    def _free(self) -> None:
        self._end_transactions()
        if self._file and not self._is_free():
            self._file.close()
            for file in self.folder.glob(f"{self.path.name}*"):
                try:
                    file.unlink()
                except OSError as error:
                    raise UserError(f"an earlier test still holds {file} ({error.strerror})") from None

    def _is_free(self) -> bool:
        """False if a test left it locked, or no database at all."""
        import sqlite3

        with (
            contextlib.suppress(sqlite3.Error),
            contextlib.closing(sqlite3.connect(self.path, timeout=0)) as probe,
        ):
            return bool(probe.execute("BEGIN EXCLUSIVE"))
        return False

    def _end_transactions(self) -> None:
        """Roll back what a test left open on a connection that lives on, such as a module's."""
        import sqlite3

        # Objects from before a fork are frozen, which would hide them.
        gc.unfreeze()
        gc.collect()
        for found in gc.get_objects():
            if issubclass(type(found), sqlite3.Connection):
                with contextlib.suppress(sqlite3.Error, OSError):
                    if self.path.samefile(
                        sqlite3.Cursor(found).execute("PRAGMA database_list").fetchone()[2]
                    ):
                        found.rollback()
