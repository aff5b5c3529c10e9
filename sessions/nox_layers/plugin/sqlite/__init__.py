"""This process's throwaway SQLite file. Its path is exported before any project import, and never changes."""

from __future__ import annotations

import atexit
import contextlib
import gc
import os
import shutil
from collections import ChainMap
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nox_layers.errors import UserError
from nox_layers.plugin import process
from nox_layers.plugin.app.options import AppOptions
from nox_layers.plugin.sqlite import guard

if TYPE_CHECKING:
    import pytest

    from nox_layers.plugin.migrations.sqlite import SqliteTarget
    from nox_layers.plugin.sqlite.file import SqliteFile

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


def is_on_postgres(request: pytest.FixtureRequest) -> bool:
    """Whether this test's database is PostgreSQL rather than ours."""
    return (
        options().postgres
        or "postgres_dsn" in request.fixturenames
        or any(map(request.path.is_relative_to, options().postgres_paths))
        or any(map(request.node.get_closest_marker, options().postgres_markers))
    )


def current() -> Database:
    global _current
    _current = _current or Database()
    return _current


def copy_migrated(path: Path) -> None:
    """Give a new file what ``migrate`` made, if nox has run it."""
    if source := options().migrated:
        shutil.copyfile(source, path)


class Database:
    def __init__(self) -> None:
        from nox_layers.services.scratch import Scratch

        scratch = Scratch("sqlite")
        (process.at_end if process.settings else atexit.register)(scratch.close)
        self.folder = scratch.path
        self._fresh = self.folder / "fresh.sqlite3"
        self._file: SqliteFile | None = None
        if process.settings:  # So that they follow, should an app server export a file of its own.
            process.settings.env.update(options().variables)
        if "db_path" not in process.placeholders:
            own = {"db_path": str(self.folder / "test.sqlite3")}
            process.export(options().filled(process.placeholders | own), own)
            copy_migrated(self.path)  # The app may query it as it is imported.
        if options().variables:
            guard.install(*options().guarded_places, str(self.folder.parent))

    @property
    def path(self) -> Path:
        return Path(process.placeholders["db_path"])

    @property
    def log(self) -> Path:
        return Path(
            process.settings.folder if process.settings else self.folder, f"migrate-{process.name}.log"
        )

    @property
    def _is_ours(self) -> bool:
        """An app server's file is reset with the server."""
        return self.path.parent == self.folder

    def target(self, path: Path) -> SqliteTarget:
        from nox_layers.plugin.migrations.sqlite import SqliteTarget

        env = ChainMap(guard.child_variables(), os.environ)
        return SqliteTarget(path, options(), env, process.placeholders, self.log)

    def build(self) -> None:
        """Make the copy that each test starts from, if the layer says how."""
        if problem := options().problem:
            raise UserError(problem)
        if options().migrated:
            copy_migrated(self._fresh)
        elif self._is_ours and not options().postgres and (options().migrate or options().schema):
            self.target(self._fresh).build()

    def reset(self) -> None:
        """In place, so that connections which the app has pooled keep working."""
        from nox_layers.plugin.sqlite.file import SqliteFile

        if not self._is_ours:
            return
        if self._file is None:
            self._file = SqliteFile(self.path, self._fresh)
            if not self._fresh.exists():
                self._file.snapshot()  # The schema is whatever the app made as it was imported.
                self._file.close()
        if self._file.overwrite():
            return
        if not self._file.is_free():
            self._end_transactions()
        if not self._file.is_free():
            self._remove()
        # A connection kept from test to test would miss a file that was copied over this one.
        with contextlib.closing(self._file):
            self._file.reset()

    def _remove(self) -> None:
        for file in self.folder.glob(f"{self.path.name}*"):
            try:
                file.unlink()
            except OSError as error:
                raise UserError(f"an earlier test still holds {file} ({error.strerror})") from None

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
