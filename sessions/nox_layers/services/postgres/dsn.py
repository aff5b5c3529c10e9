"""Turns the user's connection string into an address, without ever quoting it: it may hold a password."""

from __future__ import annotations

import os
import re

import psycopg
from psycopg.conninfo import conninfo_to_dict

from nox_layers.errors import UserError
from nox_layers.services.postgres.address import DSN_VARIABLE, Address

_OWN_FIELDS = ("host", "hostaddr", "port", "user", "password", "dbname", "service", "passfile")
_FORM = (
    "write it as postgresql://user:password@host:5432/database, with any @ / ? # or % in the password as %XX"
)
_TIMEOUT = 10


def resolve(dsn: str) -> Address:
    """Connect once, so that libpq fills in what service files, ~/.pgpass and the PG* variables say."""
    text = dsn.strip("\ufeff \t\r\n")
    if text[:1] in "'\"" and text[:1] == text[-1:]:
        text = text[1:-1]
    text = re.sub(r"(?i)^postgres(ql)?(\+\w+)?://", "postgresql://", text)
    try:
        given = {key: str(value) for key, value in conninfo_to_dict(text).items()}
    except (psycopg.Error, UnicodeError):
        raise UserError(f"{DSN_VARIABLE} is not a PostgreSQL connection string: {_FORM}") from None
    if "@" in given.get("host", "")[1:] + given.get("dbname", "") or re.search(
        r"[^\d,]", given.get("port", "")
    ):
        raise UserError(f"{DSN_VARIABLE} has a misplaced character: {_FORM}")
    if "host" in given:
        os.environ.pop("PGHOSTADDR", None)  # It would win.
    try:
        connection = psycopg.connect(text, connect_timeout=given.get("connect_timeout", _TIMEOUT))
    except psycopg.Error as error:
        raise UserError(f"cannot use the server in {DSN_VARIABLE}: {' '.join(str(error).split())}") from None
    with connection:
        info = connection.info
        extra = {key: value for key, value in info.get_parameters().items() if key not in _OWN_FIELDS}
        variables = {o.keyword.decode(): o.envvar.decode() for o in connection.pgconn.info if o.envvar}
        return Address(
            host=info.hostaddr if "hostaddr" in given else info.host,
            port=info.port,
            user=info.user,
            password=info.password,
            database=info.dbname,
            query={key: value for key, value in given.items() if key not in _OWN_FIELDS},
            libpq={variables[k]: v for k, v in extra.items() if k in variables and k != "connect_timeout"},
        )
