"""A database or a schema for each worker, on a server that is not ours."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import threading
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from psycopg.errors import InsufficientPrivilege

from nox_layers.errors import UserError
from nox_layers.services.postgres import databases, dsn, properties, wal
from nox_layers.services.postgres.address import DSN_VARIABLE, Address, forget_addresses
from nox_layers.services.postgres.client import Spec
from nox_layers.services.postgres.fence import Fence, exposed
from nox_layers.services.postgres.programs import OLDEST
from nox_layers.services.postgres.reset import Site
from nox_layers.services.postgres.sql import OUR_ROLE, Error, Sql, describe_server
from nox_layers.services.postgres.template import Preparer
from nox_layers.services.scratch import Scratch


class SharedServer:
    """All that a run makes starts with its name, which carries a checksum that no name of the user's has.

    A run lives as long as the server has a session of that name, which works from any machine.
    """

    def __init__(self, spec: Spec) -> None:
        self._spec, self._preparer = spec, Preparer(spec)
        self._run = _run_name(os.urandom(6).hex())
        self._server: Address | None = None
        self._fence: Fence | None = None
        self._one_at_a_time = threading.Lock()
        self._scratch = Scratch("pg")

    def open(self, folder: str | None) -> dict[str, str]:
        server = dsn.resolve(self._spec.dsn or "")
        forget_addresses()
        os.environ.update(server.libpq)
        self._alive = sql = Sql(server, name=self._run)
        if sql.version < OLDEST:
            raise UserError(
                f"the server in {DSN_VARIABLE} is PostgreSQL {sql.version}: use {OLDEST} or newer"
            )
        others = sql.column("select datname from pg_database where datname !~ 'nox_layers_'")
        server = replace(server, others=others, lobbies=_lobbies(server))
        self._server, self._roles = server, set(sql.column("select rolname from pg_roles"))
        self._databases = databases.Databases(server, self._run, durable=sql.run("show fsync") == "on")
        _sweep(sql, server)

        self._original: str | None = f"{self._run}_template"
        self._admin, self._has_wal = server, False
        try:
            self._databases.create(sql, self._original, self._spec)
        except InsufficientPrivilege:
            self._original = None
            if sql.run("select has_database_privilege(current_database(), 'create')") != "t":
                raise UserError(
                    f"{server.user} may create neither a database nor a schema on the server in "
                    f"{DSN_VARIABLE}: grant it CREATEDB"
                ) from None
            self._fence = Fence(sql)
            # Its failures belong before the tests start, so the first worker's schema is made now.
            self._first: Site | None = self._schema_site()
            return describe_server(sql, server.database) | {"source": DSN_VARIABLE, "each worker": "a schema"}

        dump = self._scratch.path / "dump.sql"
        self._template = self._preparer.prepare(replace(server, database=self._original), dump)
        sql.run(f"alter database {self._original} allow_connections false")
        if sql.is_superuser:
            self._admin = replace(server, database=f"{self._run}_admin")
            self._databases.clone(sql, "template0", self._admin.database)
            with Sql(self._admin) as admin:
                self._has_wal = wal.install(admin)
        return describe_server(sql, self._original) | {"source": DSN_VARIABLE, "each worker": "a database"}

    def lease(self, worker: str, stack: ExitStack) -> tuple[Address, Callable[[], Site]]:
        site = self._database_site(worker) if self._original else self._take_first() or self._schema_site()
        return site.address, lambda: site

    def _take_first(self) -> Site | None:
        with self._one_at_a_time:
            first, self._first = self._first, None
        return first

    def _database_site(self, worker: str) -> Site:
        assert self._server and self._original
        address = replace(self._server, database=f"{self._databases.new_name()}_{worker}"[:50])
        with Sql(self._admin) as admin:
            self._databases.clone(admin, self._original, address.database)
            properties.apply(admin, address.database, self._template.properties)
            start = wal.position(admin) if self._has_wal else None
        folder = self._folder(address.database)
        return Site(
            address,
            self._admin,
            self._template,
            self._preparer,
            self._databases,
            self._original,
            folder,
            start,
        )

    def _schema_site(self) -> Site:
        assert self._server and self._fence
        address = self._server.in_schema(self._databases.new_name())
        with Sql(self._server) as sql:
            sql.run(f"create schema {address.schema}")
        folder = self._folder(address.schema)
        # Migration tools take a lock on the whole database, and some give up if it is held.
        with self._one_at_a_time:
            try:
                template = self._preparer.prepare(address, folder / "dump.sql")
            except UserError as error:
                raise UserError(
                    f"{error}\nOnly a schema is ours there. If that is the cause: {self._fence.remedy}"
                ) from None
            finally:
                with Sql(self._server) as sql:
                    self._fence.clear(sql)
        return Site(
            address, self._server, template, self._preparer, self._databases, None, folder, fence=self._fence
        )

    def _folder(self, name: str) -> Path:
        (self._scratch.path / name).mkdir()
        return self._scratch.path / name

    def close(self) -> list[str]:
        """Returns what the user should know of anything that stays."""
        self._scratch.close()
        server, self._server = self._server, None
        if not server:
            return []
        self._databases.wait()
        try:
            with Sql(server) as sql:
                notes = _drop_run(sql, server, self._run)
                try:
                    if self._fence:
                        self._fence.clear(sql)
                except UserError as strays:
                    notes.append(str(strays))
                roles = sorted(set(sql.column("select rolname from pg_roles")) - self._roles)
        except Error as error:
            return [f"could not clean up on the server; the next run will: {error}"]
        if roles:
            notes.append(f"roles appeared on a server that is not ours, so they stay: {', '.join(roles)}")
        return notes


def _lobbies(server: Address) -> list[str]:
    """The database named postgres is the usual way in, but many people keep their tables there."""
    with contextlib.suppress(Error), Sql(server, "postgres") as sql:
        if not exposed(sql):
            return ["postgres"]
    return []


def _run_name(token: str) -> str:
    return f"nox_layers_{token}{hashlib.sha256(token.encode()).hexdigest()[:6]}"


def _made(sql: Sql) -> list[tuple[str, str]]:
    """Each database and schema that may be ours, with its kind."""
    found = sql.rows(
        f"""select 'database' as kind, datname as name from pg_database where datdba = {OUR_ROLE}
            union all select 'schema', nspname from pg_namespace where nspowner = {OUR_ROLE}"""
    )
    return [(row["kind"], row["name"]) for row in found]


def _sweep(sql: Sql, server: Address) -> None:
    matches = [re.search(r"(nox_layers_([0-9a-f]{12})[0-9a-f]{6})_", name) for _, name in _made(sql)]
    runs = {match[1] for match in matches if match and match[1] == _run_name(match[2])}
    # A run connects before it makes anything, so looking in this order cannot miss a live one.
    for run in runs.difference(sql.column("select application_name from pg_stat_activity")):
        _drop_run(sql, server, run)


def _drop_run(sql: Sql, server: Address, run: str) -> list[str]:
    failures = []
    for kind, name in _made(sql):
        # Django, for one, names a database of its own after ours.
        if not re.fullmatch(rf"\w*{run}_\w+", name):
            continue
        address = server.in_schema(name) if kind == "schema" else replace(server, database=name)
        try:
            databases.remove(sql, address)
        except Error as error:
            failures.append(f"could not drop the {kind} {name}; the next run will: {error}")
    return failures
