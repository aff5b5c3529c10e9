"""Finds settings such as app.tenant, which PostgreSQL cannot list, in the code that names them."""

from __future__ import annotations

import contextlib
import re
from pathlib import Path

from nox_layers.services.postgres.sql import Sql, in_scope

_NAMES_SETTING = re.compile(rb"""set(?:(?:_config|ting)\s*\(|\s+session\b|\s)[\s\\'"]*(\w+(?:\.\w+)+)""")
_DEFINITIONS = """
select pg_get_functiondef(oid) from pg_proc where prokind in ('f', 'p') and probin is null and {functions}
union all select concat(pg_get_expr(polqual, polrelid), pg_get_expr(polwithcheck, polrelid))
  from pg_policy join pg_class c on c.oid = polrelid where {tables}
"""


def in_database(sql: Sql, schema: str) -> set[str]:
    scopes = {"functions": in_scope("pronamespace", schema), "tables": in_scope("relnamespace", schema)}
    return _names("\n".join(sql.column(_DEFINITIONS.format(**scopes))).encode())


def in_files(files: list[str]) -> set[str]:
    names = set()
    for file in files:
        with contextlib.suppress(OSError):
            names |= _names(Path(file).read_bytes())
    return names


def _names(code: bytes) -> set[str]:
    return {name.decode() for name in _NAMES_SETTING.findall(code.lower())}
