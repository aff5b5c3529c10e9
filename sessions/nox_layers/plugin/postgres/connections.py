"""The connections that a worker holds on to: a reset reaches their sessions only through them."""

from __future__ import annotations

import contextlib
import functools
import gc
import importlib
import inspect
import sys
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from nox_layers.services.postgres.client import MARK, SETTLE

#: By module: the class of its connections.
_DRIVERS = {"psycopg": "BaseConnection", "psycopg2.extensions": "connection", "asyncpg": "Connection"}
#: These may connect during a test, and have set the session up by the time that they hand it over.
_POOLS = {
    "psycopg_pool": ("ConnectionPool", "AsyncConnectionPool"),
    "psycopg2.pool": ("SimpleConnectionPool", "ThreadedConnectionPool"),
}
_DJANGO = "django.db"
#: libpq's status while a statement runs.
_ACTIVE = 1

# Gives the script that returns a session to its present state. No view lists settings such as app.tenant.
_DESCRIBE = """
select concat_ws(';',
  'reset all; set session authorization default; close all; unlisten *; discard sequences; discard temp',
  (select string_agg(format('select set_config(%L, %L, false)', name, current_setting(name)), ';')
   from (select name from pg_settings where source = 'session' union select unnest('{{{custom}}}'::text[])) s
   where current_setting(name, true) is not null),
  (select string_agg(format('listen %I', name), ';') from pg_listening_channels() name),
  format('set session authorization %I; set role %L', session_user, current_setting('role')))
"""


class Connections:
    """A session's state between tests is the app's set-up, and each test returns it to that."""

    def __init__(self, port: int, custom_settings: list[str]) -> None:
        self._port, self._describe = port, _DESCRIBE.format(custom=",".join(custom_settings))
        #: Each with the script that restores its session, once that is known.
        self._scripts: weakref.WeakKeyDictionary[Any, str | None] = weakref.WeakKeyDictionary()
        self._watched: set[str] = set()
        self._must_search = False

    @contextlib.contextmanager
    def tidying(self, *, after_test: bool) -> Iterator[Callable[[dict[str, str]], list[str]]]:
        """For the length of one reset, the answer to the broker's requests."""
        for name in filter(_is_loaded, {*_DRIVERS, *_POOLS, _DJANGO} - self._watched):
            self._watch(name)
        yield functools.partial(self._tidy, after_test)
        self._must_search = False

    def _watch(self, name: str) -> None:
        self._watched.add(name)
        self._must_search = True
        if name == _DJANGO:
            base = importlib.import_module("django.db.backends.base.base")
            _after(base.BaseDatabaseWrapper, "connect", lambda it, _: self._set_up(it.connection))
        elif name in _POOLS:
            for pool in _POOLS[name]:
                _after(getattr(sys.modules[name], pool), "getconn", lambda _, made: self._set_up(made))
        elif name == "psycopg2.extensions":
            _after(sys.modules["psycopg2"], "_connect", lambda _, made: self._scripts.setdefault(made))
        else:
            kind = getattr(sys.modules[name], _DRIVERS[name])
            _after(kind, "__init__", lambda it, _: self._scripts.setdefault(it))

    def _set_up(self, connection: Any) -> None:
        with contextlib.suppress(Exception):  # It may be of another driver.
            if self._backend(connection) and not self._scripts.get(connection):
                self._remember(connection)

    def _tidy(self, after_test: bool, work: dict[str, str]) -> list[str]:
        if self._must_search:
            self._must_search = False
            for connection in _search():
                self._scripts.setdefault(connection)
        served = []
        for reference in self._scripts.keyrefs():
            # Whatever goes wrong, the broker ends a session that it cannot leave as it is.
            with contextlib.suppress(Exception):
                connection = reference()
                if (pid := self._backend(connection)) in work:
                    if work[pid] != SETTLE:
                        _run(connection, work[pid], roll_back=True)
                    elif after_test and (script := self._scripts[connection]):
                        _run(connection, MARK + script)
                    else:
                        self._remember(connection)
                    served.append(pid)
        return served

    def _remember(self, connection: Any) -> None:
        self._scripts[connection] = _run(connection, MARK + self._describe, is_query=True)

    def _backend(self, connection: Any) -> str:
        """The process id of its session, if that is open and on our server."""
        if hasattr(connection, "get_server_pid"):
            is_ours = not connection.is_closed() and str(self._port) in str(connection._addr)
            return str(connection.get_server_pid()) if is_ours else ""
        is_ours = not connection.closed and connection.info.port == self._port
        return str(connection.info.backend_pid) if is_ours else ""


def _is_loaded(name: str) -> bool:
    """A suite may have put a stand-in there."""
    return getattr(sys.modules.get(name), "__file__", None) is not None


def _after(owner: Any, name: str, action: Callable[[Any, Any], object]) -> None:
    """``action`` gets each call's first argument and its result."""
    real = getattr(owner, name)

    def call(first: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = real(first, *args, **kwargs)
        action(first, result)
        return result

    async def call_async(first: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = await real(first, *args, **kwargs)
        action(first, result)
        return result

    setattr(owner, name, functools.wraps(real)(call_async if inspect.iscoroutinefunction(real) else call))


def _search() -> list[Any]:
    """Those that were made before we watched their driver."""
    kinds = [getattr(sys.modules[name], kind) for name, kind in _DRIVERS.items() if _is_loaded(name)]
    for kind in kinds:
        kinds += kind.__subclasses__()
    # What was made at import is frozen, and so hidden from the search.
    gc.unfreeze()
    wanted = set(kinds)
    return [found for found in gc.get_objects() if type(found) in wanted]


def _run(connection: Any, sql: str, *, roll_back: bool = False, is_query: bool = False) -> str | None:
    """Returns the value of a query. Raises ``BlockingIOError`` if the connection is in use."""
    if hasattr(connection, "get_server_pid"):
        return _run_asyncpg(connection, sql, is_query)
    status = connection.info.transaction_status
    if status == _ACTIVE or (status and not roll_back):
        raise BlockingIOError
    return (_run_psycopg if hasattr(connection, "pgconn") else _run_psycopg2)(connection, sql)


def _run_psycopg(connection: Any, sql: str) -> str | None:
    """Beneath the cursors, which serves an async connection too."""
    raw, encoding, lock = connection.pgconn, connection.info.encoding, connection.lock
    if lock.locked():
        raise BlockingIOError
    with contextlib.nullcontext() if hasattr(lock, "__aenter__") else lock:
        if raw.transaction_status:
            raw.exec_(b"rollback")
        result = raw.exec_(sql.encode(encoding))
    return (result.get_value(0, 0) or b"").decode(encoding) if result.ntuples else None


def _run_psycopg2(connection: Any, sql: str) -> str | None:
    connection.rollback()
    autocommit, connection.autocommit = connection.autocommit, True
    try:
        # A plain cursor, whatever kind the app has chosen.
        with sys.modules["psycopg2.extensions"].cursor(connection) as cursor:
            if connection.info.transaction_status:  # Begun in SQL, behind psycopg2's back.
                cursor.execute("rollback")
            cursor.execute(sql)
            return cursor.fetchone()[0] if cursor.description else None
    finally:
        connection.autocommit = autocommit


def _run_asyncpg(connection: Any, sql: str, is_query: bool) -> str | None:
    """It would not notice a rollback, so a session in a transaction is left for the broker to end."""
    if connection.is_in_transaction() or connection._loop.is_running():
        raise BlockingIOError
    with contextlib.closing((connection.fetchval if is_query else connection.execute)(sql)) as call:
        value: str | None = connection._loop.run_until_complete(call)
    return value
