"""What belongs to a database but is kept outside it, so that a clone lacks it."""

from __future__ import annotations

from typing import Any

from nox_layers.services.postgres.sql import Sql, literal, name

Properties = dict[str, Any]

_READ = """
select datdba::regrole as owner, datconnlimit as connections, datallowconn as open, datistemplate as template,
  shobj_description(d.oid, 'pg_database') as comment,
  array(select json_build_array(case grantee when 0 then 'public' else grantee::regrole::text end,
                                privilege_type, is_grantable)
        from aclexplode(coalesce(datacl, acldefault('d', datdba)))
        order by grantee, privilege_type) as grants,
  array(select json_build_array(case setrole when 0 then 'all' else setrole::regrole::text end, setting)
        from pg_db_role_setting, unnest(setconfig) setting where setdatabase = d.oid
        order by setrole, setting) as settings
from pg_database d where datname = {}
"""


def read(admin: Sql, database: str) -> Properties:
    return next(iter(admin.rows(_READ.format(literal(database)))), {})


def apply(admin: Sql, database: str, wanted: Properties) -> set[str]:
    """Returns the names of the settings that had to change."""
    now = read(admin, database)
    if now in (wanted, {}):
        return set()
    target = f"database {name(database)}"

    def alter(role: str) -> str:
        return f"alter {target}" if role == "all" else f"alter role {role} in {target}"

    statements = [
        f"alter {target} owner to {wanted['owner']}",
        f"alter {target} connection limit {wanted['connections']} allow_connections true is_template false",
        f"comment on {target} is {literal(wanted['comment'])}",
        *(f"{alter(role)} reset all" for role, _ in now["settings"]),
    ]
    if now["grants"] != wanted["grants"]:
        statements += [f"revoke all on {target} from {role} cascade" for role, _, _ in now["grants"]]
        statements += [
            f"grant {right} on {target} to {role} {'with grant option' if passes_on else ''}"
            for role, right, passes_on in wanted["grants"]
        ]
    admin.run(*statements)
    for role, setting in wanted["settings"]:
        key, _, value = setting.partition("=")
        # A list such as search_path is stored in the form that it is written in; anything else needs quotes.
        is_list = key in ("search_path", "temp_tablespaces") or key.endswith("_preload_libraries")
        written = value.replace('""', "''") if value == '""' else value if is_list else literal(value)
        admin.run(f"{alter(role)} set {name(key)} = {written}")
    changed = {tuple(pair) for pair in now["settings"]} ^ {tuple(pair) for pair in wanted["settings"]}
    return {setting.partition("=")[0] for _, setting in changed}
