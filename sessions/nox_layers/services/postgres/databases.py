"""Creates, replaces and drops whole databases."""

from __future__ import annotations

import contextlib
import os
import queue
import threading
from collections.abc import Callable

from nox_layers.services.postgres.address import Address
from nox_layers.services.postgres.client import Spec
from nox_layers.services.postgres.sessions import Sessions
from nox_layers.services.postgres.sql import Error, Sql, literal, name

_BACKLOG = 4


class Databases:
    """``prefix`` starts the name of each that we make. ``server`` names a database that stays."""

    def __init__(
        self, server: Address, prefix: str, *, durable: bool, before_clone: Callable[[], None] = lambda: None
    ) -> None:
        self._before_clone = before_clone
        self._server, self._prefix, self._durable = server, prefix, durable
        self._trash: queue.Queue[str] = queue.Queue(_BACKLOG)
        self._dropping = threading.Lock()

    def new_name(self) -> str:
        return f"{self._prefix}_{os.urandom(4).hex()}"

    def create(self, admin: Sql, database: str, spec: Spec) -> None:
        """An empty one. Without a locale of the layer's, it takes the server's, provider included."""
        locale = f"locale {literal(spec.locale)}" if spec.locale else ""
        self._copy(admin, "template0", database, f"encoding {literal(spec.encoding)} {locale}")

    def clone(self, admin: Sql, template: str, database: str) -> None:
        self._before_clone()
        self._copy(admin, template, database, "")

    def _copy(self, admin: Sql, template: str, database: str, options: str) -> None:
        # Copying files forces checkpoints, which are free only without fsync.
        strategy = "strategy file_copy" if admin.version >= 15 and not self._durable else ""
        admin.run(f"create database {name(database)} template {name(template)} {options} {strategy}")

    def discard(self, admin: Sql, database: str) -> None:
        """Free the name now. A drop waits for a checkpoint, so it happens off the test's path."""
        trash = self.new_name()
        admin.run(f"alter database {name(database)} rename to {trash}")
        self._trash.put(trash)
        threading.Thread(target=self._drop_next, daemon=True).start()

    def _drop_next(self) -> None:
        with self._dropping:
            trash = self._trash.get()
            # What cannot be dropped now goes when the job ends.
            with contextlib.suppress(Error), Sql(self._server) as admin:
                drop(admin, trash)
            self._trash.task_done()

    def wait(self) -> None:
        self._trash.join()


def remove(admin: Sql, address: Address) -> None:
    """Drop a database, or only the schema if the address has one, whatever is still open in it."""
    prepared = admin.run(f"select 1 from pg_prepared_xacts where database = {literal(address.database)}")
    if address.schema or prepared:
        with contextlib.suppress(Error), Sql(address) as inside:
            sessions = Sessions(inside, address)
            sessions.end_all(oid(admin, address.database))
            sessions.roll_back_prepared(inside)
    if address.schema:
        admin.run(f"drop schema if exists {address.schema} cascade")
    else:
        drop(admin, address.database)


def drop(admin: Sql, database: str) -> None:
    admin.run("set statement_timeout = '2min'")
    if admin.run(f"select datistemplate from pg_database where datname = {literal(database)}") == "t":
        admin.run(f"alter database {name(database)} is_template false")
    admin.run(f"drop database if exists {name(database)} with (force)")


def oid(admin: Sql, database: str) -> int:
    return int(admin.run(f"select oid from pg_database where datname = {literal(database)}") or 0)
