"""A database that migrations run against, SQLite or PostgreSQL."""

from __future__ import annotations

import abc
import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from nox_layers import protocol
from nox_layers.errors import UserError
from nox_layers.plugin.app.options import AppOptions
from nox_layers.services.lifecycle import Service

Row = tuple[Any, ...]
_TIMEOUT = 600


class Target(abc.ABC):
    def __init__(
        self,
        address: str | Path,
        options: AppOptions,
        env: Mapping[str, str],
        placeholders: Mapping[str, str],
        log: Path,
    ) -> None:
        #: The PostgreSQL URL, or the path of the SQLite file.
        self.address = str(address)
        self._options, self._env, self._placeholders, self._log = options, env, placeholders, log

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
        ((_, rows),) = self._select(statement)
        return rows

    def upgrade(self) -> None:
        """Bring a database that is not empty up to date."""
        if self._options.migrate:
            self.run(self._options.migrate)
        elif self._options.schema:
            self.load(self._options.schema)

    def contents(self) -> dict[str, tuple[list[str], list[Row]]]:
        """The columns and the rows of each table."""
        tables = self.tables
        return dict(
            zip(tables, self._select(*(f"SELECT * FROM {sql}" for sql in tables.values())), strict=True)
        )

    def _select(self, *statements: str) -> Iterator[tuple[list[str], list[Row]]]:
        with contextlib.closing(self._connect()) as connection:
            cursor = connection.cursor()
            for statement in statements:
                cursor.execute(statement)
                yield [column[0] for column in cursor.description], cursor.fetchall()

    def build(self) -> None:
        """Load ``schema`` into the empty database, then run ``migrate``; either may be unset."""
        options = self._options
        if options.schema:
            self.load(options.schema)
        if options.migrate:
            self.run(options.migrate)
            if not self.definitions():
                key = "url-env" if options.postgres else "db-path-env or sqlite-url-env"
                raise UserError(
                    "migrate left the test database empty, so it went to another one: "
                    f"have it take the address from the variable in {key}"
                )

    @abc.abstractmethod
    def load(self, file: str | os.PathLike[str]) -> None:
        """Run a file of SQL, named from the layer's folder."""

    def run(self, command: Sequence[str]) -> None:
        """Run a command, in the layer's folder, with its database variables leading here."""
        env, placeholders = self._command_settings()
        words = [protocol.fill(word, placeholders) for word in command]
        Service(f"`{' '.join(command)}`", words, env=env, cwd=self._options.cwd, log=self._log).finish(
            _TIMEOUT
        )


def read_script(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UserError(f"cannot read {file}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UserError(f"{file} is not UTF-8: save it so") from None
