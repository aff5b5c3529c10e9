"""Tells a sink of the files, folders, variables, modules and programs that a process uses."""

from __future__ import annotations

import os
import sys

from nox_layers import system
from nox_layers.plugin.tracing import places

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from types import FrameType
    from typing import Any

    from nox_layers.plugin.tracing.watching import Watcher

# Who asked. A library may cache what it reads where we cannot see it.
PROJECT, LIBRARY, PYTEST, PICKER, NOBODY = "project", "library", "pytest", "picker", ""

_BOOKKEEPERS = (
    "linecache.", "importlib.metadata.", "importlib_metadata.", "site.", "coverage.", "pytest_cov.",
    "nox_layers.plugin.tracing.outline.", "nox_layers.plugin.tracing.places.",
    "nox_layers.plugin.tracing.uses.", "nox_layers.system.files.",
)  # fmt: skip
_RUNNERS = ("_pytest.", "pytest.", "pluggy.", "iniconfig.", "xdist.", "execnet.", "nox_layers.")
#: They act for whoever calls them.
_PASSING_ON = (
    "nox_layers.fakes.",
    *(f"nox_layers.plugin.{name}" for name in ("tracing", "fixtures", "workers.reads")),
)
_IMPORTERS = ("importlib._bootstrap", "_frozen_importlib")
#: They ask about the machine or serve a database, and read nothing of the project.
_HARMLESS = frozenset({"uname", "ldconfig", "sysctl", "postgres", "initdb", "pg_ctl", "pg_config", "Xvfb"})


class Probes:
    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        self._askers: dict[object, str | None] = {}
        #: Where the whole environment is being copied, one variable after another.
        self._copying: tuple[int, int] | None = None
        #: Patches for modules that the process may never import.
        self._pending = {"subprocess": self._watch_subprocess, "inspect": self._watch_inspect}
        self._watch_audit_events()
        self._watch_stat()
        self._watch_environment()
        self._watch_imports()
        self.patch_loaded()

    def patch_loaded(self) -> None:
        for name in [*self._pending]:
            module = sys.modules.get(name)
            if module and not getattr(module.__spec__, "_initializing", False):
                self._pending.pop(name, lambda module: None)(module)

    def _asker(self, frame: FrameType | None, *, imports_count: bool = False) -> tuple[str, FrameType | None]:
        """The nearest caller outside the standard library."""
        while frame:
            name, file = frame.f_globals.get("__name__"), frame.f_globals.get("__file__")
            try:
                asker = self._askers[name, file]
            except KeyError:
                asker = self._askers[name, file] = self._classify(str(name), file)
            if asker is not None and not (imports_count and str(name).startswith(_IMPORTERS)):
                return asker, frame
            frame = frame.f_back
        return PROJECT, None

    def _classify(self, name: str, file: object) -> str | None:
        if f"{name}.".startswith(_BOOKKEEPERS + _IMPORTERS):
            return NOBODY
        if name.startswith(_PASSING_ON):
            return None
        if name == "nox_layers.plugin.picking":
            return PICKER
        if f"{name}.".startswith(_RUNNERS):
            return PYTEST
        if isinstance(file, str) and self._watcher.places.name(file):
            return PROJECT
        if name == "zipimport":
            return LIBRARY
        return None if not file or name.partition(".")[0] in sys.stdlib_module_names else LIBRARY

    def _path(self, event: str, path: Any) -> None:
        try:
            name = self._watcher.places.name(os.fsdecode(path))
        except (TypeError, OSError):  # A file descriptor, or the working folder is gone.
            return
        if name is None:
            return
        is_source = name.endswith((".py", ".pyc"))
        asker, frame = self._asker(sys._getframe(1), imports_count=event == "read" and not is_source)
        # pytest and the interpreter read a source only to run it.
        if asker and not (is_source and event == "read" and (asker == PYTEST or frame is None)):
            self._watcher.sink.note(event, name, asker)

    def _watch_audit_events(self) -> None:
        def opened(path: Any, mode: str | None, flags: int) -> None:
            # Removing a tree opens names that are relative to a folder which the event leaves out.
            if mode is None and sys._getframe(2).f_globals.get("__name__") == "shutil":
                return
            if flags & (os.O_TRUNC | os.O_EXCL):
                self._path("make", path)
            elif flags & os.O_WRONLY:
                self._path("write", path)
            else:
                self._path("read", path)

        def made_folder(path: Any, mode: int, folder: int) -> None:
            if folder in (-1, None) and not places.presence(os.fsdecode(path)):
                self._path("make", path)

        def connected(path: Any) -> None:
            name = os.fsdecode(path)
            name = name[5:].partition("?")[0] if name.startswith("file:") else name
            if name and name != ":memory:":
                self._path("read" if places.presence(name) else "make", name)

        def started(program: Any, *_: object) -> None:
            if sys._getframe(2).f_globals.get("__name__") != "subprocess":
                self._watcher.sink.note("unseen", os.path.basename(os.fsdecode(program)), PROJECT)

        def popen(program: Any, *_: object) -> None:
            if "subprocess" in self._pending:
                self._watcher.sink.note("unseen", "a program", PROJECT)

        def imported(name: str, file: str | None, *_: object) -> None:
            self.patch_loaded()
            if file and (path := self._watcher.places.name(file)):  # An extension module.
                self._watcher.sink.note("read", path, LIBRARY)

        def loaded(file: Any) -> None:
            if isinstance(file, str) and os.sep in file:
                imported("", file)

        handlers: dict[str, Callable[..., None]] = {
            "open": opened,
            "os.listdir": lambda path: self._path("list", path or "."),
            "os.scandir": lambda path: self._path("list", path or "."),
            "os.mkdir": made_folder,
            "os.rename": lambda old, new, *_: self._path("make", new),
            "_winapi.CopyFile2": lambda old, *_: self._path("read", old),
            "sqlite3.connect": connected,
            "os.system": lambda command: self._watcher.sink.note("unseen", "a shell", PROJECT),
            "os.exec": started,
            "os.posix_spawn": started,
            "os.spawn": lambda mode, program, *_: self._watcher.sink.note("unseen", "a program", PROJECT),
            "subprocess.Popen": popen,
            "import": imported,
            "ctypes.dlopen": loaded,
        }
        displace = self._watcher.calls.displace

        def audit(event: str, args: tuple[Any, ...]) -> None:
            if event in events:
                if event in handlers:
                    handlers[event](*args)
                else:
                    displace(event)

        events = {*handlers, "sys.settrace", "sys.setprofile"}
        sys.addaudithook(audit)

    def _watch_stat(self) -> None:
        """These raise no audit event."""
        owners: list[tuple[Any, str]] = [(os, "stat"), (os, "lstat"), (os, "access")]
        owners += [(os.path, name) for name in system.NATIVE_PATH_TESTS]
        accessor = getattr(sys.modules.get("pathlib"), "_NormalAccessor", None)  # Python 3.10
        for owner, name in [*owners, *([(accessor, "stat")] if accessor else [])]:
            original = getattr(owner, name)
            probe = _Stat(original, self._path)
            setattr(owner, name, probe)
            for able in (
                os.supports_dir_fd,
                os.supports_fd,
                os.supports_follow_symlinks,
                os.supports_effective_ids,
            ):
                if original in able:
                    able.add(probe)

    def _watch_environment(self) -> None:
        environ: Any = type(os.environ)
        get, iterate = environ.__getitem__, environ.__iter__

        def __getitem__(mapping: Any, key: Any) -> Any:
            if isinstance(key, str | bytes) and key != "PYTEST_CURRENT_TEST":
                asker, frame = self._asker(sys._getframe(1))
                if asker and not (frame and self._copying == (id(frame), frame.f_lineno)):
                    self._watcher.sink.note("variable", os.fsdecode(key), asker)
            return get(mapping, key)

        def __iter__(mapping: Any) -> Iterator[Any]:
            asker, frame = self._asker(sys._getframe(1))
            self._copying = (id(frame), frame.f_lineno) if frame else None
            # A library's copy counts when the project called for it, as with a settings class.
            while asker == LIBRARY and frame and frame.f_back:
                asker, frame = self._asker(frame.f_back)
            if asker in (PROJECT, LIBRARY):
                self._watcher.sink.note("environment", "", PROJECT)
            return iterate(mapping)  # type: ignore[no-any-return]

        environ.__getitem__, environ.__iter__ = __getitem__, __iter__

    def _watch_imports(self) -> None:
        """Both patches return before the module runs, so tracebacks and warnings show no frame of ours."""
        finder: Any = sys.modules["_frozen_importlib_external"].FileFinder
        bootstrap: Any = sys.modules["_frozen_importlib"]
        find, check = finder.find_spec, bootstrap._sanity_check
        folders: dict[str, str | None] = {}

        def find_spec(this: Any, name: str, target: Any = None) -> Any:
            spec = find(this, name, target)
            if this.path not in folders:
                folders[this.path] = self._watcher.places.name(this.path)
            if (folder := folders[this.path]) and (spec is None or spec.loader is None):
                self._watcher.sink.note("lookup", f"{folder}/{name.rpartition('.')[2]}", LIBRARY)
            elif folder and (path := self._watcher.places.name(spec.origin or "")):
                self._watcher.sink.note("found", path, PROJECT)
            return spec

        def sanity_check(name: str, package: str | None, level: int) -> None:
            check(name, package, level)
            # import_module raises no event for a module that is already loaded.
            module = bootstrap._resolve_name(name, package, level) if level else name
            asker, _ = self._asker(sys._getframe(1), imports_count=True)
            self._watcher.sink.note("import", module, asker)

        finder.find_spec, bootstrap._sanity_check = find_spec, sanity_check

    def _watch_subprocess(self, subprocess: Any) -> None:
        execute = subprocess.Popen._execute_child

        def _execute_child(popen: Any, args: Any, *rest: Any, **named: Any) -> None:
            words = [
                os.fsdecode(word)
                for word in ([args] if isinstance(args, str | bytes | os.PathLike) else args)
            ]
            file = os.path.join(os.fsdecode(rest[4] or "") if rest[4:] else "", words[0]) if words else ""
            if words and os.path.dirname(words[0]):
                self._path("stat", file)  # Whether it may be run.
            execute(popen, args if isinstance(args, str | bytes | os.PathLike) else words, *rest, **named)
            program = os.path.basename(words[0])
            shell = rest[8] if len(rest) > 8 else named.get("shell")
            if program in _HARMLESS or words[3:4] == ["nox-layers"]:  # The second is a watchdog of ours.
                return
            if "run-driver" in words:  # Playwright
                self._watcher.sink.note("unseen", places.BROWSER, PROJECT)
            elif shell or program in ("sh", "bash", "zsh", "dash") or _is_shell_script(file):
                # A shell may end by becoming Python, which would vouch for all that came before.
                self._watcher.sink.note("unseen", "a shell", PROJECT)
            else:
                self._watcher.sink.note("child", f"{popen.pid} {program}", PROJECT)

        subprocess.Popen._execute_child = _execute_child

    def _watch_inspect(self, inspect: Any) -> None:
        """Source text comes through a cache, which hides every read but the first."""
        original = inspect.getsourcelines

        def getsourcelines(object: Any) -> Any:
            found = original(object)
            if file := inspect.getsourcefile(inspect.unwrap(object)):
                self._path("read", file)
            return found

        inspect.getsourcelines = getsourcelines


def _is_shell_script(program: str) -> bool:
    try:
        with open(program, "rb") as file:
            first = file.readline(200)
    except OSError:
        return False
    return first.startswith(b"#!") and b"python" not in first


class _Stat:
    """Stands in for a built-in function: unlike one written in Python, it does not bind as a method."""

    def __init__(self, original: Any, note: Callable[[str, Any], None]) -> None:
        self.__wrapped__, self._note = original, note
        self.__name__ = self.__qualname__ = original.__name__
        self.__module__, self.__doc__ = "os", original.__doc__

    def __call__(self, /, *args: Any, **named: Any) -> Any:
        if named.get("dir_fd") is None:
            self._note("stat", args[0] if args else named.get("path"))
        return self.__wrapped__(*args, **named)

    def __reduce__(self) -> str:
        return str(self.__name__)
