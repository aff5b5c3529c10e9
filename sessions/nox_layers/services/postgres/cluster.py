"""Resets what the databases of our own server share: roles, other databases and ALTER SYSTEM."""

from __future__ import annotations

import contextlib
import json
from pathlib import Path
from typing import Any

from nox_layers.services.lifecycle import poll
from nox_layers.services.postgres import databases
from nox_layers.services.postgres.sql import Error, Sql, literal, name

Shared = dict[str, list[dict[str, Any]]]

_CATALOGS = {"pg_authid": "true", "pg_auth_members": "true", "pg_db_role_setting": "setdatabase = 0"}


def take(admin: Sql) -> Shared:
    shared = {table: admin.rows(f"select * from {table} where {where}") for table, where in _CATALOGS.items()}
    return shared | {
        "databases": admin.rows("select datname from pg_database where datname !~ '^nox_layers'")
    }


class Cluster:
    def __init__(self, data: Path, original: Path, baseline: Shared) -> None:
        self.baseline = baseline
        self._file = data / "postgresql.auto.conf"
        self._configuration = (original / self._file.name).read_bytes()

    def restore_configuration(self, admin: Sql) -> bool:
        if self._file.read_bytes() == self._configuration:
            return False
        self._file.write_bytes(self._configuration)
        loaded = admin.run("select pg_conf_load_time()")
        admin.run("select pg_reload_conf()")
        poll(lambda: admin.run("select pg_conf_load_time()") != loaded, 10)
        return True

    def restore_databases(self, admin: Sql, *, drop: bool) -> None:
        """Those made between tests stay: they belong to wider fixtures, such as Django's."""
        now = take(admin)["databases"]
        if not drop:
            self.baseline = self.baseline | {"databases": now}
        for row in now:
            if row not in self.baseline["databases"]:
                databases.drop(admin, row["datname"])

    def restore_roles(self, admin: Sql) -> set[str]:
        """Undo changes to the baseline's roles. Returns the names of the settings that had to change."""
        now, settings = take(admin), set()
        new = {role["oid"] for role in self.new_roles(admin)}
        taken = {role["rolname"] for role in self.baseline["pg_authid"]}
        for role in now["pg_authid"]:
            if role["oid"] in new and role["rolname"] in taken:
                admin.run(f"alter role {name(role['rolname'])} rename to nox_layers_{role['oid']}")
        for table in _CATALOGS:
            wanted = self.baseline[table]
            extra = [
                row for row in now[table] if row not in wanted and new.isdisjoint(map(str, row.values()))
            ]
            missing = [row for row in wanted if row not in now[table]]
            if extra or missing:
                # One statement, because the row that goes may be that of the role which we are using.
                admin.run(
                    f"""with gone as (delete from {table} t
                          where to_jsonb(t) in (select jsonb_array_elements({literal(json.dumps(extra))}))
                          returning 1)
                        insert into {table}
                        select * from json_populate_recordset(null::{table}, {literal(json.dumps(missing))})
                        where (select count(*) from gone) >= 0"""
                )
                settings |= {
                    s.partition("=")[0] for row in extra + missing for s in row.get("setconfig") or []
                }
        return settings

    def new_roles(self, admin: Sql) -> list[dict[str, Any]]:
        known = {role["oid"] for role in self.baseline["pg_authid"]}
        return [role for role in admin.rows("select oid, rolname from pg_authid") if role["oid"] not in known]

    def drop_new_roles(self, admin: Sql) -> None:
        """A role stays only while a database that we spared depends on it."""
        for role in reversed(self.new_roles(admin)):
            with contextlib.suppress(Error):
                admin.run(
                    f"drop owned by {name(role['rolname'])} cascade", f"drop role {name(role['rolname'])}"
                )
                admin.run(
                    f"select pg_terminate_backend(pid) from pg_stat_activity where usesysid = {role['oid']}"
                )
