"""Migration checks on PostgreSQL, through the project's own psycopg."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import Any

from nox_layers.errors import UserError
from nox_layers.plugin import postgres, process
from nox_layers.plugin.app.clients import library
from nox_layers.plugin.app.options import AppOptions
from nox_layers.plugin.migrations.targets import Target

_TABLES = """
select oid::regclass::text from pg_class where relkind in ('r', 'p') and not relispartition and {ours}
  and not exists (select from pg_depend where objid = pg_class.oid and deptype = 'e')
"""
_DEFINITIONS = """
with relations as (select oid, oid::regclass as name, relkind from pg_class where {ours})
select format('relation %s', name) from relations where relkind not in ('i', 'I')
union all select concat_ws(' ', format('column %s.%I', name, attname), format_type(atttypid, atttypmod),
    case when attnotnull then 'not null' end, 'default ' || pg_get_expr(adbin, adrelid))
  from relations r join pg_attribute on attrelid = r.oid
    left join pg_attrdef on (adrelid, adnum) = (r.oid, attnum)
  where relkind in ('r', 'p') and attnum > 0 and not attisdropped
union all select pg_get_indexdef(oid) from relations where relkind in ('i', 'I')
union all select format('view %s as %s', name, pg_get_viewdef(oid)) from relations where relkind in ('v', 'm')
union all select format('constraint %I on %s %s', conname, name, pg_get_constraintdef(c.oid))
  from relations r join pg_constraint c on conrelid = r.oid
union all select pg_get_triggerdef(t.oid)
  from relations r join pg_trigger t on tgrelid = r.oid and not tgisinternal
union all select format('policy %I on %s %s', polname, name, pg_get_expr(polqual, polrelid))
  from relations r join pg_policy on polrelid = r.oid
union all select pg_get_functiondef(oid)
  from (select oid, pronamespace as relnamespace from pg_proc where prokind in ('f', 'p')) p where {ours}
union all select format('label %L of %s', enumlabel, enumtypid::regtype)
  from pg_enum join (select oid, typnamespace as relnamespace from pg_type) t on t.oid = enumtypid
  where {ours}
"""


class PostgresTarget(Target):
    """``dsn`` comes from ``Database.empty``."""

    def __init__(self, dsn: str, options: AppOptions, log: Path) -> None:
        self._database = postgres.database()
        self._driver = library("psycopg", "psycopg2")
        super().__init__(dsn, options, {}, process.placeholders, log)
        # Where only a schema is ours, the others in that database are the user's.
        test = "= current_schema()" if self._database.address.schema else "!~ '^(pg_|information_schema$)'"
        self._ours = f"relnamespace in (select oid from pg_namespace where nspname {test})"

    @property
    def tables(self) -> dict[str, str]:
        return {name.replace('"', ""): name for (name,) in self.query(_TABLES.format(ours=self._ours))}

    def definitions(self) -> set[str]:
        return {line for (line,) in self.query(_DEFINITIONS.format(ours=self._ours))}

    def execute(self, script: str, source: str = "the SQL") -> None:
        with contextlib.closing(self._connect()) as connection:
            try:
                connection.cursor().execute(script)
                connection.commit()
            except self._driver.Error as error:
                raise UserError(f"{source} failed: {error}") from None

    def load(self, file: str | os.PathLike[str]) -> None:
        self._database.load(self.address, os.path.join(self._options.cwd, file))

    def _connect(self) -> Any:
        return self._driver.connect(self.address)

    def _command_settings(self) -> tuple[dict[str, str], dict[str, str]]:
        return self._database.command_settings(self.address)
