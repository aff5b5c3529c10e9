"""Keeps an app that ignores our variables away from its usual SQLite file. Also a start-up module."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator

VARIABLE = "NOX_LAYERS_SQLITE_GUARD"
_TOOLS = (".coverage", ".testmondata")

#: Whether files under each path are allowed. The closest one decides.
_places: dict[str, bool] = {}
_arguments: list[str] = []
_enforcing = 0
#: Files that were opened to write before any test ran.
opened_early: list[str] = []
is_early = True


class ForeignDatabase(PermissionError):
    def __init__(self, path: str) -> None:
        super().__init__(
            f"nox-layers refused {path}, which is not the test's throwaway database. Have the app take its "
            "path from the variable in db-path-env or sqlite-url-env, or list the file in other-databases."
        )


def install(project: str, *allowed: str) -> None:
    import tempfile

    if not _places:
        sys.addaudithook(_audit)
    _arguments[:] = [project, *allowed]
    _places.update(dict.fromkeys(map(_real, [tempfile.gettempdir(), sys.prefix, *allowed]), True))
    _places[_real(project)] = False


def allow(path: str) -> None:
    if _places:
        _places[_real(path)] = True


@contextlib.contextmanager
def enforced() -> Iterator[None]:
    global _enforcing
    _enforcing += 1
    try:
        yield
    finally:
        _enforcing -= 1


def child_variables() -> dict[str, str]:
    """What puts a Python child under the same guard, for its whole life."""
    from nox_layers.environments.startup import startup_variables
    from nox_layers.protocol import STARTUP_VARIABLE

    if not _arguments:
        return {}
    modules = [*filter(None, os.environ.get(STARTUP_VARIABLE, "").split(",")), __name__]
    return {VARIABLE: "\n".join(_arguments), **startup_variables(modules, os.environ)}


def start() -> None:
    global _enforcing
    install(*os.environ[VARIABLE].split("\n"))
    _enforcing += 1


def _audit(event: str, arguments: tuple[object, ...]) -> None:
    if event == "sqlite3.connect" and (_enforcing or is_early) and (path := _foreign(arguments[0])):
        if _enforcing:
            raise ForeignDatabase(path)
        opened_early.append(path)


def _foreign(database: object) -> str | None:
    name = os.fsdecode(database) if isinstance(database, (str, bytes, os.PathLike)) else ""
    if name.startswith("file:"):
        from urllib.parse import urlsplit
        from urllib.request import url2pathname

        uri = urlsplit(name)
        if {"mode=ro", "mode=memory", "immutable=1", "vfs=memdb"} & set(uri.query.split("&")):
            return None
        name = url2pathname(uri.path)
    if name in ("", ":memory:") or os.path.basename(name).startswith(_TOOLS):
        return None
    place = path = _real(name)
    while place not in _places and os.path.basename(place) != ".nox":
        if place == (place := os.path.dirname(place)):
            return path
    return None if _places.get(place, True) else path


def _real(path: str) -> str:
    return os.path.normcase(os.path.realpath(path))
