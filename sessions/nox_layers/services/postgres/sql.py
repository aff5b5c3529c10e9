"""The broker's connections."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

import psycopg
from psycopg.errors import error_from_result
from psycopg.pq import ExecStatus

from nox_layers.services.postgres.address import Address

Error = psycopg.Error

#: PostgreSQL's own objects have lower ids.
FIRST_USER_OID = 16384
#: The id of the role that we logged in as.
OUR_ROLE = "quote_ident(user)::regrole"

# Whatever the project or a test has set for the role or the database must not reach our own statements.
_SETTINGS = """
set statement_timeout = 0;
select set_config(name, '0', false) from pg_settings where name ~ '^(transaction|idle.*session)_timeout$';
set role none; set default_transaction_read_only = off; set default_transaction_isolation = 'read committed';
set lock_timeout = '20s'; set client_min_messages = error; set row_security = off;
set standard_conforming_strings = on; set datestyle = 'ISO, MDY'; set intervalstyle = postgres;
set timezone = 'UTC'; set extra_float_digits = 3; set bytea_output = hex; set array_nulls = on;
set xmloption = content; set synchronize_seqscans = off;
set jit = off; set max_parallel_workers_per_gather = 0; set vacuum_cost_delay = 0
"""


class Sql:
    """A connection in autocommit. A reset is a few short statements, so they skip psycopg's cursors."""

    def __init__(self, address: Address, database: str | None = None, name: str = "nox-layers") -> None:
        self.connection = connect(address, dbname=database or address.database, application_name=name)
        self.version = self.connection.info.server_version // 10000
        self.pid = self.connection.info.backend_pid
        self.run(_SETTINGS)
        self.is_superuser = self.connection.info.parameter_status("is_superuser") == "on"

    def run(self, *statements: str) -> str | None:
        """Run the statements as one transaction. Returns the first value of the last one."""
        result = self.connection.pgconn.exec_(";".join(statements).encode())
        if result.status == ExecStatus.FATAL_ERROR:
            raise error_from_result(result)
        value = result.get_value(0, 0) if result.ntuples else None
        return None if value is None else value.decode()

    def rows(self, query: str) -> list[dict[str, Any]]:
        found: list[dict[str, Any]] = json.loads(self.run(f"select json_agg(r) from ({query}) r") or "[]")
        return found

    def column(self, query: str) -> list[Any]:
        found: list[Any] = json.loads(self.run(f"select to_json(array({query}))") or "[]")
        return found

    def copy_out(self, table: str) -> bytes:
        with self.connection.cursor().copy(f"copy {table} to stdout".encode()) as copy:
            return b"".join(copy)

    def copy_in(self, table: str, rows: bytes) -> None:
        with self.connection.cursor().copy(f"copy {table} from stdin".encode()) as copy:
            copy.write(rows)

    def close(self) -> None:
        self.connection.close()

    def __enter__(self) -> Sql:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def connect(address: Address, **parameters: Any) -> psycopg.Connection[Any]:
    defaults: dict[str, Any] = {"host": address.socket or address.host, "connect_timeout": 30}
    return psycopg.connect(
        address.url(),
        autocommit=True,
        prepare_threshold=None,
        client_encoding="UTF8",
        **(defaults | parameters),
    )


def name(text: str) -> str:
    return '"{}"'.format(text.replace('"', '""'))


def literal(value: object) -> str:
    return "null" if value is None else "'{}'".format(str(value).replace("'", "''"))


def array(values: Iterable[object], kind: str) -> str:
    return f"array[{','.join(map(literal, values))}]::{kind}[]"


def in_scope(namespace: str, schema: str) -> str:
    """The condition that the schema with id ``namespace`` is the project's, or is ``schema`` if set."""
    chosen = f"nspname = {literal(schema)}" if schema else "nspname !~ '^(pg_|information_schema$)'"
    return f"{namespace} in (select oid from pg_namespace where {chosen})"


def stands_alone(catalog: str, id: str) -> str:
    """The condition that an object is part of no other, and of no extension."""
    # A partitioned table's key column is part of the table itself.
    return f"""not exists (select from pg_depend part
      where (part.classid, part.objid, objsubid) = ({catalog}, {id}, 0) and deptype in ('i', 'e'))"""


def describe_server(sql: Sql, database: str) -> dict[str, str]:
    """For the report."""
    (facts,) = sql.rows(
        f"""select split_part(current_setting('server_version'), ' ', 1) as version,
              pg_encoding_to_char(encoding) as encoding, datcollate as locale
            from pg_database where datname = {literal(database)}"""
    )
    return facts
