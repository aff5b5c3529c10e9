"""A server for each worker, copied from a prepared cluster. Starting one does not wait for psycopg."""

from __future__ import annotations

import functools
import json
import os
import pickle
import shutil
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from nox_layers.errors import UserError
from nox_layers.services.postgres.address import Address, forget_addresses
from nox_layers.services.postgres.client import Spec
from nox_layers.services.postgres.server import Server

if TYPE_CHECKING:
    from nox_layers.services.postgres.reset import Site

_TEMPLATE = "nox_layers_template"


class OwnServers:
    def __init__(self, spec: Spec) -> None:
        forget_addresses()
        self._spec = spec
        self._admin_database = "nox_layers_admin" if spec.database == "postgres" else "postgres"

    def build(self, folder: Path) -> None:
        """Leave in ``folder`` a stopped, migrated cluster and its description."""
        from nox_layers.services.postgres import cluster, databases, wal
        from nox_layers.services.postgres.sql import Sql, describe_server, name
        from nox_layers.services.postgres.template import Preparer

        spec = self._spec
        password = spec.password or os.urandom(12).hex()
        with closing(Server(spec, "template")) as server:
            server.initialise(password)
            address = server.start(password)
            with Sql(address, "template1") as sql:
                sql.run(
                    f"create database {name(({spec.database, self._admin_database} - {'postgres'}).pop())}"
                )
            template = Preparer(spec).prepare(address, folder / "dump.sql")
            with Sql(address, self._admin_database) as admin:
                databases.Databases(address, "", durable=False).clone(admin, spec.database, _TEMPLATE)
                admin.run(f"alter database {_TEMPLATE} allow_connections false")
                facts = describe_server(admin, spec.database) | {"source": spec.programs}
                original = f"base/{databases.oid(admin, _TEMPLATE)}"
                readable = wal.install(admin)
                shared = cluster.take(admin)
                admin.run("checkpoint")
                last_segment = wal.segment(admin, ahead=1 << 20)
                state = (template, shared, wal.position(admin) if readable else None)
            server.shut_down()
            for segment in (server.data / "pg_wal").glob("0*"):
                if segment.name > last_segment:  # Kept only to be overwritten.
                    segment.unlink()
            shutil.move(server.data, folder / "data")
        (folder / "state.pickle").write_bytes(pickle.dumps(state))
        (folder / "server.json").write_text(json.dumps([password, original, facts]), encoding="utf-8")

    def open(self, folder: str | None) -> dict[str, str]:
        self._folder = Path(folder or "")
        self._password, self._original, facts = json.loads((self._folder / "server.json").read_bytes())
        return dict(facts)

    def lease(self, worker: str, stack: ExitStack) -> tuple[Address, Callable[[], Site]]:
        server = stack.enter_context(closing(Server(self._spec, worker)))
        try:
            # Most workers never need a clone, so its original is copied only then.
            server.copy_from(self._folder / "data", but=self._original)
        except OSError as error:
            raise UserError(f"cannot copy the prepared cluster to {server.data}: {error.strerror}") from None
        address = server.start(self._password)
        return address, lambda: self._site(server, address)

    def _site(self, server: Server, address: Address) -> Site:
        from nox_layers.services.postgres.cluster import Cluster
        from nox_layers.services.postgres.databases import Databases
        from nox_layers.services.postgres.reset import Site
        from nox_layers.services.postgres.template import Preparer

        template, shared, wal_start = pickle.loads((self._folder / "state.pickle").read_bytes())
        template.dump = template.dump and str(self._folder / "dump.sql")
        fetch = functools.cache(lambda: server.copy_from(self._folder / "data", self._original))
        admin = replace(address, database=self._admin_database)
        return Site(
            address=address,
            admin=admin,
            template=template,
            preparer=Preparer(self._spec),
            databases=Databases(admin, "nox_layers", durable=False, before_clone=fetch),
            original=_TEMPLATE,
            folder=server.data.parent.parent,
            wal_start=wal_start,
            cluster=Cluster(server.data, self._folder / "data", shared),
        )

    def close(self) -> list[str]:
        return []
