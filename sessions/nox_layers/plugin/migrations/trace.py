"""A start-up module for ``migrate``. It notes what the command reads: the key to its cached result."""

from __future__ import annotations

import atexit
import os
import sys
from typing import Any

#: The folder in which each process leaves a JSON file.
VARIABLE = "NOX_LAYERS_MIGRATE_TRACE"
#: Stands for every variable.
EVERY = "*"
#: How the paths of Python's own files and of installed packages start.
INSTALLED = tuple({prefix + os.sep + "lib" for prefix in (sys.prefix, sys.base_prefix)})

_STARTS_PROGRAM = ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn", "os.fork")

_seen: dict[str, set[str]] = {
    kind: set() for kind in ("read", "written", "listed", "searched", "variables", "programs")
}


def start() -> None:
    if not (folder := os.environ.get(VARIABLE)):
        return
    atexit.register(_save, folder)
    sys.addaudithook(_audit)
    environ, stat = type(os.environ), os.stat
    get, iterate = environ.__getitem__, environ.__iter__

    def get_variable(self: Any, name: str) -> str:
        _seen["variables"].add(os.fsdecode(name))
        return get(self, name)

    def iterate_variables(self: Any) -> Any:
        _seen["variables"].add(EVERY)
        return iterate(self)

    def noting_stat(path: Any, *args: Any, **options: Any) -> os.stat_result:
        try:
            return stat(path, *args, **options)
        except FileNotFoundError:  # An optional file, which may be there next time.
            _note("read", path)
            raise

    environ.__getitem__, environ.__iter__ = get_variable, iterate_variables  # type: ignore[method-assign]
    os.stat = noting_stat


def _note(kind: str, path: Any) -> None:
    if not isinstance(path, int):
        _seen[kind].add(os.path.abspath(os.fsdecode(path or ".")))


def _audit(event: str, args: tuple[Any, ...]) -> None:
    if event == "open":
        _note("written" if args[2] & (os.O_WRONLY | os.O_RDWR) else "read", args[0])
    elif event in ("os.listdir", "os.scandir"):
        by_import = "importlib" in sys._getframe(1).f_code.co_filename
        _note("searched" if by_import else "listed", args[0])
    elif event in _STARTS_PROGRAM:
        _seen["programs"].add(event)


def _save(folder: str) -> None:
    import json

    for module in list(sys.modules.values()):
        if type(module) is type(sys) and isinstance(file := vars(module).get("__file__"), str):
            _note("read", file)
    kept = {kind: [path for path in paths if not path.startswith(INSTALLED)] for kind, paths in _seen.items()}
    with open(os.path.join(folder, f"{os.getpid()}.json"), "w", encoding="utf-8") as out:
        json.dump(kept, out)


def read(folder: str) -> dict[str, set[str]]:
    """What the processes noted. Empty if none was Python."""
    import json
    from pathlib import Path

    seen: dict[str, set[str]] = {}
    for file in Path(folder).glob("*.json"):
        for kind, items in json.loads(file.read_bytes()).items():
            seen.setdefault(kind, set()).update(items)
    if seen:
        seen["read"] = set(map(_source, seen["read"])) - seen["written"]
    return seen


def _source(path: str) -> str:
    from importlib.util import source_from_cache

    try:
        return source_from_cache(path)
    except ValueError:
        return path
