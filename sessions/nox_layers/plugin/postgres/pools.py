"""SQLAlchemy's pools can replace a connection unnoticed, so they need keep nothing of a test."""

from __future__ import annotations

import re
import sys
from typing import Any

_CHANGES_SESSION = re.compile(
    r"(?i)(?:^|;)\s*(?:set\s+(?!local|transaction|constraints)|listen\s)|set_config|_advisory_lock"
)
_MARK = "nox_layers.generation"

_generation = 0
_watching = _changed = False


def watch() -> None:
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
