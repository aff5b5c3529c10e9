"""Notices when start-up or collection uses something that each worker must have for itself."""

from __future__ import annotations

import os
import sys
import tempfile
from types import FrameType
from typing import Any, NoReturn

from nox_layers.plugin import process
from nox_layers.plugin.workers import identity

_FOLDERS = ("HOME", "XDG_", "TMP", "TEMP", "USERPROFILE", "APPDATA", "LOCALAPPDATA")
#: They ask again in each worker, or what they keep may be shared.
_HARMLESS = {
    *("_pytest", "pytest", "pluggy", "xdist", "execnet", "nox_layers", "coverage", "hypothesis"),
    *("_hypothesis_pytestplugin", "pytest_benchmark", "pytest_cov", "pytest_html", "pytest_metadata"),
    *("pytest_randomly", "pytest_rerunfailures"),
}
#: The parts of the standard library that hand a variable's value to their caller.
_PASSING = {"os", "posixpath", "pathlib", "tempfile", "collections", "_collections_abc", "copy", "string"}


class Reads:
    """Watches from ``start`` to ``stop``. ``found`` then tells of the first read that rules out a fork."""

    def __init__(self) -> None:
        self.found: str | None = None
        self._root = ""
        self._before: dict[str, str | None] = {}
        #: Who first made a temporary folder, where, and what was there before. Most are gone at once.
        self._made: tuple[str, str, set[str]] | None = None
        #: Lines that went through every variable, as settings code does.
        self._listers: set[tuple[str, int]] = set()
        #: The folders that they were handed, which matter only if they kept them.
        self._listed: list[tuple[str, str]] = []
        self._watching = False
        self._config_type: Any = None

    def start(self) -> None:
        reads, plain = self, type(os.environ)

        class Environ(plain):  # type: ignore[misc,valid-type]
            def __getitem__(self, key: str) -> Any:
                if key in process.per_worker_variables or key in identity.VARIABLES:
                    caller = _past_passing(sys._getframe(1))
                    if caller and _line(caller) in reads._listers and key.startswith(_FOLDERS):
                        return reads._lend(caller, key, plain.__getitem__(self, key))
                    reads._note(key)
                return plain.__getitem__(self, key)

            def __iter__(self) -> Any:
                if frame := _past_passing(sys._getframe(1)):
                    reads._listers.add(_line(frame))
                return plain.__iter__(self)

        # tempfile reads TMPDIR only once, and pytest is the first to ask.
        def gettempdir() -> Any:
            folder = self._gettempdir()
            if not _called_by("mkdtemp"):
                self._note("TMPDIR")
            elif self._made is None and (found := self._describe(sys._getframe(1), "TMPDIR")):
                self._made = (found, folder, set(os.listdir(folder)))
            return folder

        self._root = process.settings.root if process.settings else os.getcwd()
        self._before = {name: os.environ.get(name) for name in process.per_worker_variables}
        self._environ, self._gettempdir = os.environ, vars(tempfile)["_gettempdir"]
        os.environ.__class__ = Environ
        vars(tempfile)["_gettempdir"] = gettempdir
        self._watching = True

    def watch_config(self, config_type: type) -> None:
        """Code asks whether it is in a worker by looking for these attributes."""
        if self._watching:
            self._config_type = config_type
            for name in ("workerinput", "workeroutput"):
                setattr(config_type, name, _Absent(self, name))

    def stop(self) -> None:
        if not self._watching:
            return
        self._watching = False
        self._environ.__class__ = type(self._environ).__bases__[0]
        vars(tempfile)["_gettempdir"] = self._gettempdir
        if self._config_type:
            del self._config_type.workerinput, self._config_type.workeroutput
        if self._made and set(os.listdir(self._made[1])) - self._made[2]:
            self.found = self.found or self._made[0]
        # Each read decodes a new string, so a reference beyond ours is the reader's.
        unkept = (None, os.urandom(4).hex())
        for entry in self._listed:
            if sys.getrefcount(entry[1]) > sys.getrefcount(unkept[1]):
                self.found = self.found or entry[0]
        for name, value in self._before.items():
            if os.environ.get(name) != value:
                self.found = self.found or f"collection set {name}, which each worker has for itself"

    def is_project(self, module: str, file: str) -> bool:
        """The project's own code, also where it is installed from its wheel."""
        if module in _HARMLESS:
            return False
        if "site-packages" not in file and "dist-packages" not in file:
            return module not in sys.stdlib_module_names
        folders = (os.path.join(base, inner) for base in (self._root, os.getcwd()) for inner in ("", "src"))
        return any(os.path.exists(os.path.join(at, module + end)) for at in folders for end in ("", ".py"))

    def _note(self, what: str) -> None:
        if self.found is None and self._watching:
            self.found = self._describe(sys._getframe(2), what)

    def _lend(self, caller: FrameType, name: str, value: str) -> str:
        is_project = self.is_project(_package(caller), caller.f_code.co_filename)
        if is_project and (found := self._describe(caller, name)):
            self._listed.append((found, value))
        return value

    def _describe(self, caller: FrameType, what: str) -> str | None:
        if frame := self._reader(caller, what):
            place = f"{self.short(frame.f_code.co_filename)}:{frame.f_lineno}"
            return f"{place} read {what}, which each worker has for itself"
        return None

    def short(self, file: str) -> str:
        return file.rpartition(f"-packages{os.sep}")[2].removeprefix(self._root + os.sep)

    def _reader(self, frame: FrameType | None, what: str) -> FrameType | None:
        """The code that may keep the value, unless it is harmless."""
        frame = _past_passing(frame)
        if frame is None or _package(frame) in _HARMLESS or _package(frame) in sys.stdlib_module_names:
            return None
        if not what.startswith(_FOLDERS):
            return frame
        # A library that finds its own cache folder shares it between workers, as it does under xdist.
        while frame and _package(frame) not in _HARMLESS:
            if self.is_project(_package(frame), frame.f_code.co_filename):
                return frame
            frame = None if frame.f_code.co_name == "<module>" else frame.f_back
        return None


def _past_passing(frame: FrameType | None) -> FrameType | None:
    while frame and _package(frame) in _PASSING:
        frame = frame.f_back
    return frame


def _line(frame: FrameType) -> tuple[str, int]:
    return frame.f_code.co_filename, frame.f_lineno


def _called_by(function: str) -> bool:
    frame: FrameType | None = sys._getframe(2)
    while frame and _package(frame) == "tempfile" and frame.f_code.co_name != function:
        frame = frame.f_back
    return frame is not None and _package(frame) == "tempfile"


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", "")).partition(".")[0]


class _Absent:
    def __init__(self, reads: Reads, name: str) -> None:
        self._reads, self._name = reads, name

    def __get__(self, instance: object, owner: type) -> NoReturn:
        self._reads._note(f"config.{self._name}")
        raise AttributeError(f"'Config' object has no attribute {self._name!r}")


watch = Reads()
