"""Keeps the connections that a worker holds on to working across a reset."""

from __future__ import annotations

import contextlib
import gc
import re
import sys
import weakref
from collections.abc import Iterator
from typing import Any

_CHANGES_SESSION = re.compile(
    r"(?i)(?:^|;)\s*(?:set\s+(?!local|transaction|constraints)|listen\s)|set_config|_advisory_lock"
)
_MARK = "nox_layers.generation"

#: By the process id of their backend.
_known: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
_generation = 0
_watching = _changed = False


def tidy(work: dict[str, str], port: int) -> list[str]:
    """Roll back each backend that is ours and run its SQL, which spares it from being ended."""
    if any(pid not in _known for pid in work):
        _known.update(_connections(port))
    served = []
    for pid, sql in work.items():
        if connection := _known.get(pid):
            # Whatever goes wrong, the broker ends the session instead.
            with contextlib.suppress(Exception):
                _run(connection, sql)
                served.append(pid)
    return served


def _connections(port: int) -> Iterator[tuple[str, Any]]:
    drivers = {"psycopg": "BaseConnection", "psycopg2.extensions": "connection"}
    kinds = [getattr(sys.modules[name], kind) for name, kind in drivers.items() if name in sys.modules]
    for kind in kinds:
        kinds += kind.__subclasses__()
    if not kinds:
        return
    # What was made at import is frozen, and so hidden from the search.
    gc.unfreeze()
    wanted = set(kinds)
    for found in gc.get_objects():
        if type(found) in wanted and not found.closed and found.info.port == port:
            yield str(found.info.backend_pid), found


def _run(connection: Any, sql: str) -> None:
    if connection.info.transaction_status == 1:
        raise RuntimeError("another thread is running a query")
    if raw := getattr(connection, "pgconn", None):  # psycopg, sync or async
        if raw.transaction_status:
            raw.exec_(b"rollback")
        raw.exec_(sql.encode())
    else:
        connection.rollback()
        with connection.cursor() as cursor:
            if connection.info.transaction_status:  # Begun in SQL, behind psycopg2's back.
                cursor.execute("rollback")
            cursor.execute(sql)
        connection.commit()


def watch() -> None:
    """SQLAlchemy can replace a pooled connection unnoticed, which also undoes a test's SET."""
    global _watching
    if _watching or "sqlalchemy" not in sys.modules:
        return
    from sqlalchemy import engine, event, exc, pool

    def on_connect(connection: Any, record: Any) -> None:
        record.info[_MARK] = _generation

    def on_checkout(connection: Any, record: Any, proxy: Any) -> None:
        is_postgres = re.search("psycopg|pg8000|postgres", type(connection).__module__)
        if is_postgres and record.info.get(_MARK, 0) != _generation:
            raise exc.DisconnectionError("the test database was reset")

    def on_statement(connection: Any, cursor: Any, statement: str, *rest: Any) -> None:
        global _changed
        _changed = _changed or bool(_CHANGES_SESSION.search(statement))

    event.listen(pool.Pool, "connect", on_connect)
    event.listen(pool.Pool, "checkout", on_checkout)
    event.listen(engine.Engine, "before_cursor_execute", on_statement)
    _watching = True


def renew(stale: bool) -> None:
    global _generation, _changed
    _generation += stale or _changed
    _changed = False
