"""Notices changes to a database's structure, and drops what was added to it."""

from __future__ import annotations

from nox_layers.services.postgres.sql import FIRST_USER_OID, Sql, in_scope, literal, stands_alone

_CATALOGS = """
select relname as name,
  array(select attname::text from pg_attribute where attrelid = c.oid and attnum > 0) as columns
from pg_class c where relnamespace = 'pg_catalog'::regnamespace and relkind = 'r' and not relisshared
  and has_table_privilege(c.oid, 'select') order by 1
"""

# In other catalogs a row's transaction id shows a change. TRUNCATE, VACUUM or a reset also write these.
_BY_CONTENT = ("pg_class", "pg_index", "pg_sequence", "pg_trigger")
_VOLATILE = {
    *("relfilenode", "relpages", "reltuples", "relallvisible", "relallfrozen", "relfrozenxid", "relminmxid"),
    *("relhasindex", "relhasrules", "relhastriggers", "relhassubclass", "indcheckxmin"),
}
# Made by the first temporary table of a session, and never removed.
_NOT_TEMPORARY = "nspname !~ '^pg_(toast_)?temp_'"

# What is not listed goes with something that is.
_DROPPABLE = (
    *("pg_event_trigger", "pg_publication", "pg_extension", "pg_namespace", "pg_foreign_data_wrapper"),
    *("pg_foreign_server", "pg_class", "pg_trigger", "pg_policy", "pg_statistic_ext", "pg_cast", "pg_proc"),
    *("pg_type", "pg_collation", "pg_operator", "pg_opfamily", "pg_ts_config", "pg_ts_dict", "pg_language"),
)

_DROP = """
declare found record;
begin
  for found in {objects} loop
    begin
      if found.type = 'large object' then perform lo_unlink(found.identity::oid); continue; end if;
      execute format('drop %s if exists %s cascade',
        case found.type when 'composite type' then 'type' when 'statistics object' then 'statistics'
          when 'foreign-data wrapper' then 'foreign data wrapper' else found.type end, found.identity);
    exception when others then null;
    end;
  end loop;
end
"""


def drop(sql: Sql, objects: str) -> None:
    """Drop, as far as we may, each ``type`` and ``identity`` that the query ``objects`` gives."""
    sql.run(f"do {literal(_DROP.format(objects=objects))}")


class Catalog:
    """Covers the whole database, or only ``schema`` if that is set."""

    def __init__(self, sql: Sql, schema: str) -> None:
        self._sql, self._schema = sql, schema
        self._columns = {row["name"]: row["columns"] for row in sql.rows(_CATALOGS)}

    def fingerprint(self) -> str:
        """Changes with the structure, and is the same in a clone."""
        parts = []
        for catalog, columns in self._columns.items():
            if (where := self._ours(catalog)) is None:
                continue
            content = "xmin::text || ctid::text" if catalog == "pg_statistic" else "xmin::text"
            if catalog in _BY_CONTENT:
                content = f"row({','.join(c for c in columns if c not in _VOLATILE)})::text"
            if catalog == "pg_class":
                content += " || case relkind when 'm' then relfilenode else 0 end"
            parts.append(f"(select sum(hashtextextended({content}, 0)) from {catalog} where {where})")
        if "pg_statistic" not in self._columns:
            schemas = in_scope("to_regnamespace(quote_ident(schemaname))", self._schema)
            parts.append(f"(select sum(hashtextextended(s::text, 0)) from pg_stats s where {schemas})")
        if "pg_largeobject" not in self._columns and not self._schema:
            objects = "pg_largeobject_metadata where pg_has_role(lomowner, 'usage')"
            parts.append(f"(select sum(hashtextextended(oid || md5(lo_get(oid)), 0)) from {objects})")
        return self._sql.run(f"select md5(array[{','.join(parts)}]::text)") or ""

    def _ours(self, catalog: str) -> str | None:
        if not self._schema:
            return _NOT_TEMPORARY if catalog == "pg_namespace" else "true"
        if catalog == "pg_namespace":
            return in_scope("oid", self._schema)
        columns = self._columns[catalog]
        if column := next((c for c in columns if c.endswith("namespace")), None):
            return in_scope(column, self._schema)
        if column := next((c for c in columns if c.endswith("relid") or c in ("ev_class", "objoid")), None):
            return f"{column} in (select oid from pg_class where {in_scope('relnamespace', self._schema)})"
        if catalog == "pg_enum":
            return f"enumtypid in (select oid from pg_type where {in_scope('typnamespace', self._schema)})"
        return None

    def newest(self) -> int:
        """The highest id in use. Whatever is made later has a higher one."""
        return int(
            self._sql.run(f"select greatest(max(id), {FIRST_USER_OID - 1}) from ({self._ids()}) o") or 0
        )

    def _ids(self) -> str:
        return " union all ".join(
            f"select {order} as step, '{catalog}'::regclass as class, oid as id from {catalog}"
            f" where {self._ours(catalog)}"
            for order, catalog in enumerate(_DROPPABLE)
            if self._ours(catalog)
        )

    def drop_newer(self, newest: int) -> None:
        objects = f"""
            select i.type, i.identity from ({self._ids()}) o, pg_identify_object(class, id, 0) i
            where id > {newest} and {stands_alone("class", "id")}
            order by step, id
        """
        drop(self._sql, objects)

    def forget_analysis(self, keep: list[str]) -> None:
        """Remove what ANALYZE learnt of every table of the project but those in ``keep``."""
        kept = ",".join(f"to_regclass({literal(table)})" for table in keep)
        self._sql.run(
            f"""delete from pg_statistic where starelid in (
                  select c.oid from pg_class c left join pg_index on indexrelid = c.oid
                  where {in_scope("relnamespace", self._schema)} and relkind <> 'p'
                    and array_position(array[{kept}]::oid[], coalesce(indrelid, c.oid)) is null)"""
        )

    def wipe(self) -> bool:
        """Make the database as it was created. False if something could not be dropped."""
        sql = self._sql
        if self._schema:
            sql.run(f"drop schema if exists {self._schema} cascade", f"create schema {self._schema}")
            return True
        self.drop_newer(FIRST_USER_OID - 1)
        sql.run("select lo_unlink(oid) from pg_largeobject_metadata")
        # Before 15 it belongs to the superuser, and is then as it was.
        is_ours = not sql.run(
            "select 1 from pg_namespace where nspname = 'public' and not pg_has_role(nspowner, 'usage')"
        )
        if is_ours:
            sql.run("drop schema if exists public cascade")
        if sql.is_superuser:
            sql.run(
                """delete from pg_shdepend where classid = 'pg_default_acl'::regclass
                   and dbid = (select oid from pg_database where datname = current_database())""",
                "delete from pg_default_acl",
            )
        left = " or ".join(
            f"exists(select from {catalog} where oid >= {FIRST_USER_OID} and {self._ours(catalog)})"
            for catalog, columns in self._columns.items()
            if "oid" in columns
        )
        if sql.run(f"select {left}") == "t":
            return False
        if is_ours:
            modern = sql.version >= 15
            sql.run(
                f"create schema public {'authorization pg_database_owner' if modern else ''}",
                f"grant {'usage' if modern else 'all'} on schema public to public",
                "comment on schema public is 'standard public schema'",
            )
        return True

    def vacuum(self) -> None:
        """Our servers have no autovacuum, which would change statistics behind a test's back."""
        self._sql.run(f"vacuum {','.join(self._columns)}")

    def files(self) -> dict[int, tuple[str, bool]]:
        """By file number: the table or sequence that it holds, and whether it holds only the long values."""
        found = self._sql.rows(
            f"""select format('%I.%I', nspname, relname) as name, relfilenode::int8 as file,
                  pg_relation_filenode(reltoastrelid)::int8 as toast
                from pg_class c join pg_namespace n on n.oid = relnamespace
                where relkind in ('r', 'm', 'S') and {in_scope("relnamespace", self._schema)}"""
        )
        toasts = {row["toast"]: (row["name"], True) for row in found if row["toast"]}
        return toasts | {row["file"]: (row["name"], False) for row in found}
