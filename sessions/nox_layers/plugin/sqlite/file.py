"""Returns a SQLite file to an earlier state, while a server may have it open."""

from __future__ import annotations

import sqlite3
from contextlib import closing
from pathlib import Path

from nox_layers.errors import UserError

_PATIENCE = 10
_BUSY, _LOCKED = 5, 6


class SqliteFile:
    def __init__(self, path: Path, copy: Path) -> None:
        self._path, self._copy = path, copy
        self._connection: sqlite3.Connection | None = None
        self._inode: int | None = None
        self._version: int | None = None

    def snapshot(self) -> None:
        """Make the present state the one to return to. A file that is not there yet counts as empty."""
        self._copy.unlink(missing_ok=True)
        if self._path.exists():
            with closing(sqlite3.connect(self._copy)) as copy:
                self._transfer(self._live(), copy)

    def reset(self) -> None:
        if not self._copy.exists() and not self._path.exists():
            return
        live = self._live()
        try:
            # This number moves whenever another connection commits.
            if live.execute("PRAGMA data_version").fetchone()[0] == self._version:
                return
        except sqlite3.Error as error:
            raise self._error(error) from None
        with closing(sqlite3.connect(self._copy)) as copy:
            self._transfer(copy, live)
        self._version = live.execute("PRAGMA data_version").fetchone()[0]

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = self._version = None

    def _live(self) -> sqlite3.Connection:
        if not self._path.exists() or self._path.stat().st_ino != self._inode:
            self.close()
        if self._connection is None:
            self._connection = sqlite3.connect(self._path, timeout=_PATIENCE, check_same_thread=False)
            self._inode = self._path.stat().st_ino
        return self._connection

    def _transfer(self, source: sqlite3.Connection, target: sqlite3.Connection) -> None:
        def give_up_when_locked(status: int, remaining: int, total: int) -> None:
            if status in (_BUSY, _LOCKED):  # Python would try again for ever.
                raise sqlite3.OperationalError("database is locked")

        try:
            target.execute("PRAGMA synchronous = OFF")
            source.backup(target, progress=give_up_when_locked)
        except sqlite3.Error as error:
            raise self._error(error) from None

    def _error(self, error: sqlite3.Error) -> UserError:
        return UserError(
            f"cannot restore the app's SQLite database ({error}): "
            "see that the app and the tests end every transaction that they begin"
        )
