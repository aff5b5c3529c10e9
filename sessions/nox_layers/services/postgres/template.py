"""Prepares a database with ``migrate`` or ``schema``, and describes the result."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from nox_layers.errors import UserError
from nox_layers.plugin.isolation import allow
from nox_layers.plugin.migrations import trace
from nox_layers.protocol import fill
from nox_layers.services.lifecycle import Service, ServiceError
from nox_layers.services.postgres import custom, databases, properties, rows, scripts
from nox_layers.services.postgres.address import Address
from nox_layers.services.postgres.baseline import Baseline
from nox_layers.services.postgres.catalog import Catalog
from nox_layers.services.postgres.client import Spec
from nox_layers.services.postgres.sessions import Sessions
from nox_layers.services.postgres.sql import Error, Sql

_SLOW = "raise migrate-timeout"
_SETTINGS_FILES = (".ini", ".cfg", ".toml", ".env", ".yml", ".yaml", ".json", ".conf", ".py")
_ADDRESS = re.compile(rb"(postgres(ql)?|sqlite)(\+\w+)?://|db\.backends\.")


@dataclass
class Template:
    baseline: Baseline
    fingerprint: str
    #: The highest id of any of its objects.
    newest: int
    properties: properties.Properties
    #: A script that makes the same database out of an empty one, if pg_dump could write it.
    dump: str | None
    custom_settings: set[str]


class Preparer:
    def __init__(self, spec: Spec) -> None:
        self.spec = spec

    def prepare(self, address: Address, dump: Path) -> Template:
        with Sql(address) as sql:
            catalog = Catalog(sql, address.schema)
            empty = catalog.fingerprint()
        self.migrate(address)
        with Sql(address) as sql:
            if not address.schema:
                # A migration may have left a connection open, in a process that outlived it.
                Sessions(sql, address).end_all(databases.oid(sql, address.database))
            if self.spec.migrate and Catalog(sql, address.schema).fingerprint() == empty:
                raise UserError(_explain_untouched(self.spec))
        return self.describe(address, dump)

    def describe(self, address: Address, dump: Path) -> Template:
        with Sql(address) as sql:
            baseline = rows.settle(sql, address.schema)
            catalog = Catalog(sql, address.schema)
            if sql.is_superuser and not address.schema:
                catalog.vacuum()
            return Template(
                baseline,
                catalog.fingerprint(),
                catalog.newest(),
                properties.read(sql, address.database),
                self._dump(address, dump),
                custom.in_database(sql, address.schema),
            )

    def migrate(self, address: Address) -> None:
        spec = self.spec
        if spec.schema:
            self.load(Path(spec.schema), address)
        if spec.migrate:
            placeholders = address.placeholders()
            env = spec.env | address.variables(spec.schemes, migrating=True)
            env |= {name: fill(spec.env[name], placeholders) for name in spec.unfilled}
            allow(env, *address.endpoints)
            command = [fill(word, placeholders) for word in spec.migrate]
            self._finish("migrate", command, env)

    def replay(self, template: Template, address: Address, catalog: Catalog) -> bool:
        """Empty the database and fill it again. False if it could not be emptied."""
        if not catalog.wipe():
            return False
        if template.dump:
            with contextlib.suppress(ServiceError):
                self._psql("the rebuild", Path(template.dump), address, "--single-transaction")
                return True
        self.migrate(address)
        return True

    def load(self, file: Path, address: Address) -> None:
        script = scripts.read(file, self.spec.cwd, shared=bool(self.spec.dsn))
        if self._program("psql"):
            self._psql(f"schema {file.name}", file, address)
            return
        with Sql(address) as sql:
            try:
                sql.run("reset all")
                sql.run(re.sub(r"(?m)^\\(un)?restrict .*", "", script))
            except Error as error:
                raise UserError(f"schema {file.name} failed: {error}") from None

    def _psql(self, name: str, file: Path, address: Address, *options: str) -> None:
        command = [self._program("psql") or "psql", "-X", "-q", "-w", "-v", "ON_ERROR_STOP=1", *options]
        self._finish(name, [*command, "-o", os.devnull, "-f", str(file)], _client_env(address))

    def _dump(self, address: Address, file: Path) -> str | None:
        if not (self._program("psql") and (pg_dump := self._program("pg_dump"))):
            return None
        only = ["--schema", address.schema] if address.schema else []
        command = [pg_dump, "-w", "--no-sync", "--encoding=UTF8", "--file", str(file), *only]
        try:
            self._finish("pg_dump", command, _client_env(address))
        except ServiceError:  # It refuses a server newer than itself.
            return None
        if address.schema:
            file.write_bytes(file.read_bytes().replace(f"CREATE SCHEMA {address.schema};".encode(), b"", 1))
        return str(file)

    def _program(self, name: str) -> str | None:
        return shutil.which(name, path=self.spec.programs) if self.spec.programs else None

    def _finish(self, name: str, command: list[str], env: dict[str, str]) -> None:
        spec = self.spec
        log = Path(spec.logs, f"postgres-{'migrate' if name == 'migrate' else 'scripts'}.log")
        Service(name, command, env=env, cwd=spec.cwd, log=log).finish(spec.timeout, _SLOW)


def _client_env(address: Address) -> dict[str, str]:
    direct = replace(address, host=address.socket or address.host)
    return {**os.environ, **direct.variables(), "PGCLIENTENCODING": "UTF8"}


def _explain_untouched(spec: Spec) -> str:
    read = trace.read(spec.env[trace.VARIABLE]).get("read", ())
    ours = str(Path(__file__).parents[2])
    files = [path for path in read if path.endswith(_SETTINGS_FILES) and not path.startswith(ours)]
    if naming := [os.path.relpath(path, spec.cwd) for path in sorted(files) if _names_a_database(path)]:
        where = f"It probably went to the address in {' or '.join(naming[:3])}"
    else:
        where = "It probably went to an address in its own settings, or found no migrations"
    return (
        f"`{' '.join(spec.migrate or [])}` succeeded but left our database untouched. {where}. Have it read "
        f"{next(iter(spec.schemes), 'PGHOST')}, or name its variable in url-env"
    )


def _names_a_database(path: str) -> bool:
    with contextlib.suppress(OSError):
        return bool(_ADDRESS.search(Path(path).read_bytes()))
    return False
