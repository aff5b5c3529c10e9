"""The server in TEST_POSTGRES_DSN may also hold a development database, which the guard keeps closed."""

from __future__ import annotations

import errno
import json
import os
from collections.abc import Mapping
from typing import Any

from nox_layers.plugin import isolation
from nox_layers.plugin.isolation import hosts, policy
from nox_layers.plugin.isolation.sockets import checked
from nox_layers.services.postgres.address import OTHERS_VARIABLE


def check_libpq(host: str, port: int, keys: Mapping[str, str]) -> None:
    _check(host, port, keys["dbname"] or keys["user"], keys["options"])


def patch_asyncpg(module: Any) -> None:
    def check(*, addr: Any, params: Any, **_: Any) -> None:
        host, port = addr.rsplit("/.s.PGSQL.", 1) if isinstance(addr, str) else addr
        _check(host, int(port), params.database, str(params.server_settings))

    module._connect_addr = checked(module._connect_addr, check)


def _check(host: str, port: int, database: str, options: str) -> None:
    server, others = json.loads(os.environ.get(OTHERS_VARIABLE) or "[0, []]")
    # Where only a schema is ours, a connection that is confined to it is welcome.
    if port != server or database not in others or "search_path=nox_layers_" in options:
        return
    if not policy.listed(isolation.HOSTS_VARIABLE).has(hosts.plain(host), port):
        text = (
            f"the database {database} was refused: it was on the server before the run, so it may hold "
            f"someone's data. Take the address from url-env, or add {hosts.join(host, port)} to allow-hosts"
        )
        policy.note("network", text)
        raise ConnectionRefusedError(errno.ECONNREFUSED, f"nox-layers: {text}")
