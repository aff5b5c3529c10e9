"""Keeps an app that ignores our variables away from its usual SQLite file. Also a start-up module."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

VARIABLE = "NOX_LAYERS_SQLITE_GUARD"
#: The files that no process of a layer may change, one a line.
KEPT_VARIABLE = "NOX_LAYERS_SQLITE_KEPT"
#: How the names of test tools' own databases start.
TOOLS = (".coverage", ".testmondata")
_EVENTS = frozenset(["sqlite3.connect", "open", "os.remove", "os.rename", "os.truncate", "shutil.rmtree"])

#: Whether files under each path are allowed. The closest one decides.
_places: dict[str, bool] = {}
_arguments: list[str] = []
_kept: set[str] = set()
_enforcing = 0
#: Files that were opened to write before any test ran.
opened_early: list[str] = []
is_early = True


class ForeignDatabase(PermissionError):
    def __init__(self, path: str) -> None:
        super().__init__(
            f"nox-layers refused {path}, which is not the test's throwaway database. Have the app take its "
            "database from the variable in db-path-env or sqlite-url-env (url-env for PostgreSQL), "
            "or list the file in other-databases."
        )


def install(project: str, *allowed: str) -> None:
    import tempfile

    if not (_places or _kept):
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
    return variables(_arguments, os.environ)


def variables(places: Sequence[str], env: Mapping[str, str]) -> dict[str, str]:
    """What to add to ``env`` for a guarded process. ``places`` are the arguments of ``install``."""
    from nox_layers.environments.startup import startup_variables
    from nox_layers.protocol import STARTUP_VARIABLE

    if not places:
        return {}
    modules = [*filter(None, env.get(STARTUP_VARIABLE, "").split(",")), __name__]
    return {VARIABLE: "\n".join(places), **startup_variables(modules, env)}


def kept_variables() -> dict[str, str]:
    return {KEPT_VARIABLE: "\n".join(_kept)} if _kept else {}


def start() -> None:
    global _enforcing
    if kept := os.environ.get(KEPT_VARIABLE):
        _kept.update(map(_real, kept.split("\n")))
        sys.addaudithook(_audit)
    if places := os.environ.get(VARIABLE):
        install(*places.split("\n"))
        _enforcing += 1


def is_database(path: str) -> bool:
    try:
        # Whole pages, so that few other files are opened, and never a pipe.
        if not (size := os.stat(path).st_size) or size % 512:
            return False
        with open(path, "rb") as file:
            return file.read(16) == b"SQLite format 3\0"
    except OSError:
        return False


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or not (_kept or _enforcing or is_early):
        return
    if event == "sqlite3.connect":
        if path := _opened_to_write(arguments[0]):
            if path in _kept or (_enforcing and _is_foreign(path)):
                raise ForeignDatabase(path)
            if is_early and _is_foreign(path):
                opened_early.append(path)
    elif _kept or _enforcing:
        for name in _changed(event, arguments):
            path = _real(os.fsdecode(name)) if isinstance(name, (str, bytes, os.PathLike)) else ""
            if path in _kept or (path and _enforcing and _is_foreign(path) and is_database(path)):
                raise ForeignDatabase(path)


def _changed(event: str, arguments: tuple[Any, ...]) -> Sequence[object]:
    """The files that a call would overwrite or take away."""
    if event == "open":
        return arguments[:1] if arguments[2] & (os.O_WRONLY | os.O_RDWR) else ()
    if event == "shutil.rmtree":
        folder = os.path.join(_real(os.fsdecode(arguments[0])), "")
        return [path for path in _kept if path.startswith(folder)]
    # A name may start at a folder's descriptor, of which we know nothing.
    if event != "os.truncate" and arguments[-1] not in (-1, None):
        return ()
    return arguments[: 2 if event == "os.rename" else 1]


def _opened_to_write(database: object) -> str | None:
    name = os.fsdecode(database) if isinstance(database, (str, bytes, os.PathLike)) else ""
    if name.startswith("file:"):
        from urllib.parse import urlsplit
        from urllib.request import url2pathname

        uri = urlsplit(name)
        if {"mode=ro", "mode=memory", "immutable=1", "vfs=memdb"} & set(uri.query.split("&")):
            return None
        name = url2pathname(uri.path)
    return None if name in ("", ":memory:") else _real(name)


def _is_foreign(path: str) -> bool:
    if not _places or os.path.basename(path).startswith(TOOLS):
        return False
    place = path
    while place not in _places and os.path.basename(place) != ".nox":
        if place == (place := os.path.dirname(place)):
            return True
    return not _places.get(place, True)


def _real(path: str) -> str:
    return os.path.normcase(os.path.realpath(path))
