"""Where only a schema is ours, keeps the rest of its database as it was.

SQL may name any schema, so only the server's privileges can protect what is there.
"""

from __future__ import annotations

from nox_layers.errors import UserError
from nox_layers.services.postgres import catalog
from nox_layers.services.postgres.address import DSN_VARIABLE
from nox_layers.services.postgres.sql import FIRST_USER_OID, Sql, array, stands_alone
from nox_layers.words import some

_PASSING = "select oid from pg_namespace where nspname ~ '^(pg_(toast_)?temp_|nox_layers_[0-9a-f]{18}_)'"

# Sifted before anything is named, since other workers drop their objects meanwhile.
_OWNED = f"""
with owned as materialized (
  select classid, objid from pg_shdepend s
  where dbid = (select oid from pg_database where datname = current_database()) and deptype = 'o'
    and pg_has_role(refobjid, 'member') and classid <> 'pg_default_acl'::regclass
    and not (classid = 'pg_namespace'::regclass and objid in ({_PASSING}))
    and {stands_alone("s.classid", "s.objid")}
    and not exists (select from pg_depend d where (d.classid, d.objid) = (s.classid, s.objid)
      and refclassid = 'pg_namespace'::regclass and refobjid in ({_PASSING})))
select type, identity, type || ' ' || identity as name from owned, pg_identify_object(classid, objid, 0)
"""

# An owner's DROP ... CASCADE takes whatever depends on the object, whoever owns that.
_EXPOSED = f"""
with roles as (select oid, rolsuper from pg_roles where pg_has_role(oid, 'member')),
things(class, id, schema, open) as (
  select tableoid, oid, relnamespace, exists(select from roles where case relkind
      when 'S' then has_sequence_privilege(roles.oid, c.oid, 'usage, update')
      else has_table_privilege(roles.oid, c.oid, 'delete, truncate, trigger')
        or has_any_column_privilege(roles.oid, c.oid, 'insert, update') end)
    from pg_class c where relkind in ('r', 'p', 'f', 'v', 'm', 'S')
  union all select tableoid, oid, pronamespace,
      prosecdef and exists(select from roles where has_function_privilege(roles.oid, p.oid, 'execute'))
    from pg_proc p
  union all select tableoid, oid, typnamespace, false from pg_type
  union all select 'pg_largeobject'::regclass, oid, 0, lomacl is not null from pg_largeobject_metadata),
exposed as materialized (
  select class, id from things
  where (id >= {FIRST_USER_OID} or schema = 0) and schema not in ({_PASSING})
    and ({stands_alone("class", "id")}
      or open and class = 'pg_class'::regclass and not exists(select from roles where rolsuper))
    and (open or exists(select from roles where rolsuper)
      or schema in (select oid from pg_namespace where nspowner in (select oid from roles))
      or (select datdba from pg_database where datname = current_database()) in (select oid from roles)
      or exists(select from ({_OWNED}) o where type <> 'schema')))
select type || ' ' || identity from exposed, pg_identify_object(class, id, 0) order by type <> 'table', 1
"""


def exposed(sql: Sql) -> list[str]:
    """What this database holds that our role could change."""
    return sql.column(_EXPOSED)


class Fence:
    """Refuses a database in which our role could change anything, and removes what a run adds to it."""

    def __init__(self, sql: Sql) -> None:
        role = sql.run("select quote_ident(user)")
        self.remedy = f"Run `alter role {role} createdb`, or unset {DSN_VARIABLE}"
        if found := exposed(sql):
            raise UserError(
                f"{role} may not create a database, so tests would share the one in {DSN_VARIABLE}, where "
                f"they could change {some(found, 3)}. {self.remedy}, or name an empty database in it"
            )
        before = array(sql.column(f"select name from ({_OWNED}) o"), "text")
        self._strays = (
            f"select * from ({_OWNED}) o where name <> all({before}) order by type <> 'table', name"
        )

    def clear(self, sql: Sql) -> None:
        """Raises if anything was made outside our schemas: workers would share it, and no reset reach it."""
        if strays := [row["name"] for row in sql.rows(self._strays)]:
            catalog.drop(sql, self._strays)
            raise UserError(
                f"the run made {some(strays, 3)} outside its own schema, which takes a database for each "
                f"worker. {self.remedy}"
            )
