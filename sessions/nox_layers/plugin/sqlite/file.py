"""Returns a SQLite file to an earlier state, while a server may have it open."""

from __future__ import annotations

import os
import shutil
import sqlite3
import struct
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from pathlib import Path

from nox_layers.errors import UserError

_PATIENCE = 10
_BUSY, _LOCKED = 5, 6

# Places in the file's header. An open connection forgets its pages and its schema when the counters move.
_COUNTERS = _CHANGES, _SCHEMA_CHANGES, _SIZE_VALID_FOR = 24, 40, 92
_HEADER, _JOURNAL_KIND, _LOG = 100, 19, 2


class SqliteFile:
    def __init__(self, path: Path, copy: Path) -> None:
        self._path, self._copy = path, copy
        self._connection: sqlite3.Connection | None = None
        self._inode: int | None = None
        self._version: int | None = None
        self._count = 0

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

    def overwrite(self) -> bool:
        """As ``reset``, and many times as quick. False if the file is locked, damaged or has an open log."""
        if os.path.exists(f"{self._path}-wal"):
            return False
        with (
            suppress(sqlite3.Error, OSError, struct.error),
            open(self._copy, "rb") as copy,
            open(self._path, "r+b") as file,
        ):
            header, old = bytearray(copy.read(_HEADER)), file.read(_HEADER)
            seen = (struct.unpack_from(">I", old, place)[0] for place in _COUNTERS)
            self._count = (max(self._count, *seen) + 1) % 2**31
            for place in _COUNTERS:
                struct.pack_into(">I", header, place, self._count)
            # Whoever reads a file that has a log opens that log, so nobody does.
            with nullcontext() if old[_JOURNAL_KIND] == _LOG else self._locked():
                file.seek(0)
                file.write(header)
                shutil.copyfileobj(copy, file)
                file.truncate()
            return True
        return False

    def is_free(self) -> bool:
        """False if a test left it locked, or no database at all."""
        with suppress(sqlite3.Error), self._locked():
            return True
        return False

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with closing(sqlite3.connect(self._path, timeout=0)) as probe:
            probe.execute("BEGIN EXCLUSIVE")
            yield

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
