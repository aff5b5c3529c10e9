"""A database that migrations run against, SQLite or PostgreSQL."""

from __future__ import annotations

import abc
import contextlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from nox_layers import protocol
from nox_layers.errors import UserError
from nox_layers.plugin import process, sqlite, sqlite_guard
from nox_layers.services.lifecycle import Service

Row = tuple[Any, ...]
_TIMEOUT = 600


class Target(abc.ABC):
    #: The PostgreSQL URL, or the path of the SQLite file.
    address: str

    @property
    @abc.abstractmethod
    def tables(self) -> dict[str, str]:
        """Each table's name, and that name as SQL."""

    @abc.abstractmethod
    def definitions(self) -> set[str]:
        """One line for each thing in the schema."""

    @abc.abstractmethod
    def execute(self, script: str, source: str = "the SQL") -> None:
        """Run and commit any number of statements."""

    @abc.abstractmethod
    def _connect(self) -> Any: ...

    @abc.abstractmethod
    def _command_settings(self) -> tuple[dict[str, str], dict[str, str]]:
        """The variables and the placeholders that lead a command here."""

    def query(self, statement: str) -> list[Row]:
        return self.select(statement)[1]

    def select(self, statement: str) -> tuple[list[str], list[Row]]:
        """The names of the columns, and the rows."""
        with contextlib.closing(self._connect()) as connection:
            cursor = connection.cursor()
            cursor.execute(statement)
            return [column[0] for column in cursor.description], cursor.fetchall()

    def build(self) -> None:
        """Load ``schema`` into the empty database, then run ``migrate``; either may be unset."""
        options = sqlite.options()
        if options.schema:
            self.load(options.schema)
        if options.migrate:
            self.run(options.migrate)
            if not self.definitions():
                raise UserError(
                    "migrate left the test database empty, so it went to another one. Have it take the address "
                    f"from the variable in {'url-env' if options.postgres else 'db-path-env or sqlite-url-env'}."
                )

    def load(self, file: str | os.PathLike[str]) -> None:
        """Run a file of SQL, named from the layer's folder."""
        path = Path(sqlite.options().cwd, file)
        try:
            script = path.read_text(encoding="utf-8-sig")
        except OSError as error:
            raise UserError(f"cannot read {path}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise UserError(f"{path} is not UTF-8: save it so") from None
        self.execute(script, str(file))

    def run(self, command: Sequence[str]) -> None:
        """Run a command, in the layer's folder, with its database variables leading here."""
        env, placeholders = self._command_settings()
        words = [protocol.fill(word, process.placeholders | placeholders) for word in command]
        folder = Path(process.settings.folder) if process.settings else sqlite.current().folder
        log = folder / f"migrate-{process.name}.log"
        Service(f"`{' '.join(command)}`", words, env=env, cwd=sqlite.options().cwd, log=log).finish(_TIMEOUT)


class SqliteTarget(Target):
    def __init__(self, path: Path) -> None:
        self.address = str(path)

    @property
    def tables(self) -> dict[str, str]:
        found = self.query("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*'")
        return {name: '"{}"'.format(name.replace('"', '""')) for (name,) in found}

    def definitions(self) -> set[str]:
        return {sql for (sql,) in self.query("SELECT sql FROM sqlite_master WHERE sql IS NOT NULL")}

    def execute(self, script: str, source: str = "the SQL") -> None:
        import sqlite3

        with contextlib.closing(self._connect()) as connection:
            try:
                connection.execute("PRAGMA synchronous = OFF")
                connection.executescript(script)
                connection.commit()
            except (sqlite3.Error, ValueError) as error:
                raise UserError(f"{source} failed: {error}") from None

    def run(self, command: Sequence[str]) -> None:
        if not (sqlite.options().variables or any("{db_path}" in word for word in command)):
            raise UserError(
                f"`{' '.join(command)}` would go to the project's usual database: name the variable that it "
                'reads, as in db-path-env = "DB_PATH" or sqlite-url-env = "DATABASE_URL"'
            )
        super().run(command)

    def _connect(self) -> Any:
        import sqlite3

        return sqlite3.connect(self.address)

    def _command_settings(self) -> tuple[dict[str, str], dict[str, str]]:
        variables = sqlite.current().variables(Path(self.address)) | sqlite_guard.child_variables()
        return {**os.environ, **variables}, {"db_path": self.address}
