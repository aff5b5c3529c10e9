"""One worker's database, and the choice of the cheapest way to make it as good as new."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, replace
from pathlib import Path

from nox_layers.errors import UserError
from nox_layers.services.postgres import custom, databases, properties
from nox_layers.services.postgres.address import Address
from nox_layers.services.postgres.catalog import Catalog
from nox_layers.services.postgres.client import Tidy
from nox_layers.services.postgres.cluster import Cluster
from nox_layers.services.postgres.cluster import take as take_cluster
from nox_layers.services.postgres.fence import Fence
from nox_layers.services.postgres.rows import Restorer, Unrestorable
from nox_layers.services.postgres.sessions import Sessions
from nox_layers.services.postgres.sql import Error, Sql, connect, name
from nox_layers.services.postgres.template import Preparer, Template
from nox_layers.services.postgres.wal import Wal, Written

#: With more seed rows than this to copy back, a clone is quicker.
_CLONE_BYTES = 2 << 20
_RESETS_PER_VACUUM = 500


@dataclass
class Site:
    """What a source provides for one worker."""

    address: Address
    #: Another database of the same server, or the same one if only a schema is ours.
    admin: Address
    template: Template
    preparer: Preparer
    databases: databases.Databases
    #: The database to clone, if we may.
    original: str | None
    #: For the worker's own files.
    folder: Path
    #: Where the log stood when the database was as new (0 if unknown); ``None`` if we cannot read the log.
    wal_start: int | None = None
    #: Only on our own server.
    cluster: Cluster | None = None
    #: Only where a schema is all that is ours.
    fence: Fence | None = None


class Resetter:
    def __init__(self, site: Site) -> None:
        self._site, self._database, self._template = site, site.address.database, site.template
        self._fingerprint, self._newest = site.template.fingerprint, site.template.newest
        self._snapshots = self._resets = 0
        self._stale = False
        self._connect_admin(site.wal_start)
        self._work: Sql | None = None

    def _connect_admin(self, wal_start: int | None) -> None:
        self._admin = Sql(self._site.admin)
        self._sessions = Sessions(self._admin, self._site.address)
        self._wal = None if wal_start is None else Wal(self._admin, wal_start)
        self._oid = databases.oid(self._admin, self._database)

    def _connect_work(self) -> Sql:
        self._oid = databases.oid(self._admin, self._database)
        self._work = Sql(self._site.address)
        self._catalog = Catalog(self._work, self._site.address.schema)
        self._restorer = Restorer(self._work, self._template.baseline)
        self._files, self._unlogged = self._catalog.files(), self._template.baseline.unlogged
        return self._work

    def _disconnect_work(self) -> None:
        if self._work:
            self._work.close()
        self._work = None

    def reset(self, tidy: Tidy, *, after_test: bool) -> tuple[str, bool]:
        """Returns the way taken, and whether pools would do well to replace their connections."""
        self._stale = False
        try:
            way = self._reset(tidy, after_test)
        except Error:
            # The test may have ended our sessions, or closed the database to us.
            self.close()
            self._connect_admin(None if self._wal is None else 0)
            self._stale = True
            try:
                way = self._reset(tidy, after_test)
            except Error as error:
                way = self._start_over(str(error))
                self._finish_shared()
        if after_test and self._site.fence:
            self._site.fence.clear(self._admin)
        return way, self._stale

    def _reset(self, tidy: Tidy, after_test: bool) -> str:
        cluster, settings = self._site.cluster, set()
        if self._work is None:
            settings = self._restore_shared(after_test)
        work = self._work or self._connect_work()
        self._stale |= self._sessions.quieten(self._oid, work, tidy)
        if cluster:
            self._stale |= cluster.restore_configuration(self._admin)
        written = self._wal.read(self._oid) if self._wal else None
        shared = written is None or written.shared
        if shared:
            settings |= self._restore_shared(after_test)
        try:
            way = self._restore(work, written)
        except (Unrestorable, Error) as error:
            if work.connection.broken:
                raise
            way = self._rebuild(work) or self._start_over(str(error))
        if shared:
            self._finish_shared()
        if settings and self._work:
            self._stale = True
            with connect(self._site.address) as fresh:
                query = "select key, current_setting(key, true) from unnest(%s::text[]) key"
                values = dict(fresh.execute(query, [list(settings)]).fetchall())
            self._sessions.refresh(self._oid, self._work.pid, tidy, values)
        return way

    def _restore_shared(self, after_test: bool) -> set[str]:
        settings = set()
        if cluster := self._site.cluster:
            settings = cluster.restore_roles(self._admin)
            cluster.restore_databases(self._admin, drop=after_test)
        if self._site.address.schema:
            return settings
        return settings | properties.apply(self._admin, self._database, self._template.properties)

    def _finish_shared(self) -> None:
        """Roles go last, when the database no longer depends on them."""
        if (cluster := self._site.cluster) and cluster.new_roles(self._admin):
            self._site.databases.wait()
            cluster.drop_new_roles(self._admin)

    def _restore(self, work: Sql, written: Written | None) -> str:
        baseline = self._template.baseline
        if written is not None and written.files <= self._files.keys():
            found = [self._files[file] for file in written.files]
            unlogged = baseline.compare(work, self._unlogged) if self._unlogged else set()
            names, way = {name for name, _ in found} | unlogged, "log"
            toasted = bool(unlogged) or any(is_toast for _, is_toast in found)
        else:
            way = self._undo_structure(work)
            names, toasted = baseline.compare(work, baseline.names, statistics=True), True
            if self._wal:
                # Rows that were rolled back are invisible, but still take up room.
                files = self._files if written is None else written.files & self._files.keys()
                names |= {self._files[file][0] for file in files} & baseline.seeded
        if not names and way == "log":
            return "none"
        if baseline.seed_bytes(names) > _CLONE_BYTES and self._may_clone(work):
            raise Unrestorable("too many seed rows")
        done = self._restorer.restore(names, toasted=toasted)
        self._resets += 1
        if self._resets % _RESETS_PER_VACUUM == 0 and self._site.cluster:
            self._catalog.vacuum()
            work.run("checkpoint")  # Lets the log be recycled.
            done.moved = True
        plain = way == "log" and not done.moved
        if self._wal:
            self._wal.pass_over(done.transactions if plain else None)
            if not plain:
                self._files = self._catalog.files()
        return way

    def _undo_structure(self, work: Sql) -> str:
        if self._catalog.fingerprint() == self._fingerprint:
            return "compare"
        if not self._may_clone(work):
            self._catalog.drop_newer(self._newest)
            if work.is_superuser:
                self._catalog.forget_analysis(self._template.baseline.analysed)
            if self._catalog.fingerprint() == self._fingerprint:
                return "drop"
        raise Unrestorable("the structure has changed")

    def _may_clone(self, work: Sql) -> bool:
        """A clone ends every session, which a pool would notice."""
        return bool(
            self._site.original and not self._snapshots and not self._sessions.lasting(self._oid, work.pid)
        )

    def _rebuild(self, work: Sql) -> str | None:
        if self._may_clone(work):
            return None
        with contextlib.suppress(Error, Unrestorable):
            if self._replay(work):
                return "rebuild"
        return None

    def _replay(self, work: Sql) -> bool:
        template, baseline = self._template, self._template.baseline
        self._stale = True
        if not self._site.preparer.replay(template, self._site.address, self._catalog):
            return False
        if baseline.analysed:
            work.run(f"analyze {','.join(baseline.analysed)}")
        try:
            self._restorer.restore(baseline.restorable, reindex=True)
        except (Error, Unrestorable):
            # The rows are right already, unless they came from a snapshot that we could not dump.
            if self._snapshots and not template.dump:
                raise
        if self._site.cluster:
            self._catalog.vacuum()
        self._adopt()
        return True

    def _adopt(self) -> None:
        self._fingerprint, self._newest = self._catalog.fingerprint(), self._catalog.newest()
        self._files = self._catalog.files()
        if self._wal:
            self._wal.pass_over(None)

    def _start_over(self, why: str) -> str:
        site, admin = self._site, self._admin
        if not site.original:
            raise UserError(f"cannot reset the schema {site.address.schema}: {why}")
        self._stale = True
        self._disconnect_work()
        fresh = site.databases.new_name()
        site.databases.clone(admin, site.original, fresh)
        if old := databases.oid(admin, self._database):
            admin.run(f"alter database {name(self._database)} allow_connections false")
            self._sessions.end_all(old)
            site.databases.discard(admin, self._database)
        admin.run(f"alter database {fresh} rename to {name(self._database)}")
        properties.apply(admin, self._database, self._template.properties)
        work = self._connect_work()
        self._fingerprint, self._newest = site.template.fingerprint, site.template.newest
        if self._snapshots and not self._replay(work):
            raise UserError(f"cannot return the database to its seeded state: {why}")
        if self._wal:
            self._wal.pass_over(None)
        return "clone"

    def snapshot(self, tidy: Tidy) -> None:
        """Take the present state as the one to reset to."""
        site = self._site
        work = self._work or self._connect_work()
        self._sessions.quieten(self._oid, work, tidy)
        self._template = site.preparer.describe(site.address, site.folder / "snapshot.sql")
        self._snapshots += 1
        if site.cluster:
            site.cluster.baseline = take_cluster(self._admin)
        self._restorer.baseline, self._unlogged = self._template.baseline, self._template.baseline.unlogged
        self._adopt()

    def custom_settings(self, files: list[str]) -> list[str]:
        return sorted(self._template.custom_settings | custom.in_files(files))

    def create_empty(self) -> Address:
        site, new = self._site, self._site.databases.new_name()
        if site.address.schema:
            self._admin.run(f"create schema {new}")
            return site.admin.in_schema(new)
        site.databases.create(self._admin, new, site.preparer.spec)
        return replace(site.address, database=new)

    def drop_empty(self, address: Address) -> None:
        databases.remove(self._admin, address)

    def close(self) -> None:
        self._disconnect_work()
        self._admin.close()
