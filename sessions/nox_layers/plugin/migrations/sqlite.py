"""Migrations and their checks on a SQLite file."""

from __future__ import annotations

import contextlib
import os
import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from nox_layers.errors import UserError
from nox_layers.plugin.migrations.targets import Target, read_script


class SqliteTarget(Target):
    @property
    def tables(self) -> dict[str, str]:
        found = self.query("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*'")
        return {name: '"{}"'.format(name.replace('"', '""')) for (name,) in found}

    def definitions(self) -> set[str]:
        return {sql for (sql,) in self.query("SELECT sql FROM sqlite_master WHERE sql IS NOT NULL")}

    def execute(self, script: str, source: str = "the SQL") -> None:
        with contextlib.closing(self._connect()) as connection:
            try:
                connection.execute("PRAGMA synchronous = OFF")
                connection.executescript(script)
                connection.commit()
            except (sqlite3.Error, ValueError) as error:
                raise UserError(f"{source} failed: {error}") from None

    def load(self, file: str | os.PathLike[str]) -> None:
        self.execute(read_script(Path(self._options.cwd, file)), str(file))

    def run(self, command: Sequence[str]) -> None:
        if not self._options.can_steer(command):
            raise UserError(
                f"`{' '.join(command)}` would go to the project's usual database: name the variable that it "
                'reads, as in db-path-env = "DB_PATH" or sqlite-url-env = "DATABASE_URL"'
            )
        super().run(command)

    def _connect(self) -> Any:
        return sqlite3.connect(self.address)

    def _command_settings(self) -> tuple[dict[str, str], dict[str, str]]:
        placeholders = {**self._placeholders, "db_path": self.address}
        return {**self._env, **self._options.filled(placeholders)}, placeholders
