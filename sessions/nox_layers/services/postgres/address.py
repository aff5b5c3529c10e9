"""Where a database is, as a URL, as variables and as placeholders."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from urllib.parse import quote, urlencode

DSN_VARIABLE = "TEST_POSTGRES_DSN"
#: For the network guard, as JSON: the server's port, and the databases there that are not ours.
OTHERS_VARIABLE = "NOX_LAYERS_POSTGRES_OTHERS"


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    user: str
    password: str = field(repr=False)
    database: str
    #: Further libpq parameters for the URL.
    query: dict[str, str] = field(default_factory=dict)
    #: Further ``PG*`` variables.
    libpq: dict[str, str] = field(default_factory=dict)
    #: The folder of our own server's Unix socket, where every role may log in without a password.
    socket: str = ""
    #: Set when only this schema of the database is ours.
    schema: str = ""
    #: The databases that the server had before the run.
    others: list[str] = field(default_factory=list)
    #: Those of them that hold nothing, and that suites connect to in order to create databases of their own.
    lobbies: list[str] = field(default_factory=list)

    @property
    def is_socket(self) -> bool:
        return self.host.startswith(("/", "@"))

    @property
    def endpoints(self) -> list[str]:
        """Entries for the network guard."""
        return [f"{self.host}/.s.PGSQL.{self.port}" if self.is_socket else self._host_and_port, self.socket]

    @property
    def _host_and_port(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def url(self, scheme: str = "postgresql") -> str:
        login = ":".join(quote(part, safe="") for part in (self.user, self.password) if part)
        query = {"host": self.host, "port": str(self.port), **self.query} if self.is_socket else self.query
        server = "" if self.is_socket else self._host_and_port
        tail = f"?{urlencode(query, quote_via=quote)}" if query else ""
        return f"{scheme}://{login}@{server}/{quote(self.database, safe='')}{tail}"

    def in_schema(self, schema: str) -> Address:
        """With nothing else on the search path, so that an unqualified name cannot reach the user's table."""
        options = f"{self.libpq.get('PGOPTIONS', '')} -csearch_path={schema}".strip()
        query = self.query | {"options": options, "application_name": schema}
        libpq = self.libpq | {"PGOPTIONS": options, "PGAPPNAME": schema}
        return replace(self, schema=schema, query=query, libpq=libpq)

    def variables(self, schemes: Mapping[str, str] = {}, *, migrating: bool = False) -> dict[str, str]:
        """``schemes`` names each variable that gets the URL, with its scheme."""
        closed = [name for name in self.others if migrating or name not in self.lobbies]
        port = str(self.port)
        shared = {"HOST": self.host, "PORT": port, "USER": self.user, "PASSWORD": self.password}
        return {
            **{prefix + name: value for prefix in ("PG", "POSTGRES_") for name, value in shared.items()},
            **dict.fromkeys(("PGDATABASE", "POSTGRES_DB", "POSTGRES_DATABASE"), self.database),
            "POSTGRES_SERVER": self.host,
            **dict.fromkeys(("POSTGRES_DSN", "POSTGRES_URL"), self.url()),
            **self.libpq,
            OTHERS_VARIABLE: json.dumps([self.port, closed]),
            **{name: self.url(scheme) for name, scheme in schemes.items()},
        }

    def placeholders(self) -> dict[str, str]:
        values = {
            "url": self.url(),
            "dsn": self.url(),
            "host": self.host,
            "port": str(self.port),
            "user": self.user,
            "password": self.password,
            "database": self.database,
            "schema": self.schema or "public",
            "socket": self.socket or self.host,
        }
        return {f"postgres.{name}": value for name, value in values.items()}


def forget_addresses() -> None:
    """For the broker, whose own connections would heed the user's variables."""
    for name in os.environ.keys() - without_addresses(os.environ).keys():
        del os.environ[name]


def without_addresses(env: Mapping[str, str], url_variables: Iterable[str] = ()) -> dict[str, str]:
    """``env`` less what leads to another database. PGHOSTADDR, for one, would beat our PGHOST."""
    steering = r"PG(HOST|PORT|DATABASE|USER|PASS|SERVICE|OPTIONS|SSL|GSS|REQUIRE|CHANNEL|TARGET|DATA$).*"
    named = set(url_variables)
    return {name: value for name, value in env.items() if name not in named and not re.match(steering, name)}
