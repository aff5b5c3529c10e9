"""Tells a sink which of the project's functions start, and when those with a role end."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType
    from typing import Any

    from nox_layers.plugin.tracing.watching import Watcher

_GENERATOR, _COROUTINE = 0x20, 0x80
# Arming a function costs as much as this many calls that are reported in vain.
_HOT = 8


class Site:
    """One piece of the project's code. A collector fills in what it belongs to and its role."""

    __slots__ = ("armings", "code", "events", "filled", "is_shared", "kept", "path", "role", "unit")

    def __init__(self, code: CodeType, path: str) -> None:
        self.code, self.path = code, path
        self.unit: Any = None
        self.role: str | None = None
        #: Where a keeper's work goes, if not to every test.
        self.kept: Any = None
        #: The parameters whose objects a lazy function fills.
        self.filled: list[str] = []
        #: It is an input of every test already, so further calls tell nothing.
        self.is_shared = False
        self.armings = self.events = 0


class Calls:
    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher

    def arm(self, *, afresh: bool = False) -> None:
        """Report again the functions that have been reported. ``afresh`` at the start of a test."""

    def intact(self) -> bool:
        """Whether every call since the last question was seen."""
        raise NotImplementedError

    def displace(self, event: str) -> None:
        """Someone is about to call ``sys.settrace`` or ``sys.setprofile``."""

    def _site(self, code: CodeType, frame: FrameType) -> Site | None:
        file = code.co_filename
        path = None if file.startswith("<") else self._watcher.places.name(file)
        if path is None:
            return None
        site = Site(code, path)
        return site if self._watcher.sink.prepare(site, frame) else None


def watch(watcher: Watcher) -> Calls:
    if sys.version_info >= (3, 12):
        # Debuggers, coverage and profilers have 0 to 2 and 5.
        if not sys.monitoring.get_tool(3) and not sys.monitoring.get_tool(4):
            return Monitored(watcher)
    return Traced(watcher)


if sys.version_info >= (3, 12):

    class Monitored(Calls):
        """One tool meets all code once. The other watches the project's, which falls silent when seen."""

        _FINDER, _TOOL = 3, 4

        def __init__(self, watcher: Watcher) -> None:
            super().__init__(watcher)
            self._sites: dict[int, Site] = {}
            self._silent: list[Site] = []
            self._hot: list[Site] = []
            monitoring, events = sys.monitoring, sys.monitoring.events
            monitoring.use_tool_id(self._FINDER, "nox-layers")
            monitoring.use_tool_id(self._TOOL, "nox-layers")
            monitoring.register_callback(self._FINDER, events.PY_START, self._found)
            for event in (events.PY_START, events.PY_RESUME):
                monitoring.register_callback(self._TOOL, event, self._started)
            for event in (events.PY_RETURN, events.PY_YIELD, events.PY_UNWIND):
                monitoring.register_callback(self._TOOL, event, self._ended)
            monitoring.register_callback(self._TOOL, events.PY_THROW, self._thrown)
            monitoring.set_events(self._FINDER, events.PY_START)
            monitoring.set_events(self._TOOL, events.PY_UNWIND | events.PY_THROW)

        def _found(self, code: CodeType, offset: int) -> object:
            frame = sys._getframe(1)
            if site := self._sites.get(id(code)) or self._site(code, frame):
                self._sites[id(code)] = site
                events = sys.monitoring.events
                site.events = events.PY_START | events.PY_RESUME
                if site.role:
                    # A coroutine that waits is still at work, through the tasks that it started.
                    site.events |= events.PY_RETURN | (0 if code.co_flags & _COROUTINE else events.PY_YIELD)
                    self._watcher.sink.enter(site, frame)
                else:
                    self._watcher.sink.ran(site)
                if not site.is_shared:
                    sys.monitoring.set_local_events(self._TOOL, code, site.events)
            return sys.monitoring.DISABLE

        def _started(self, code: CodeType, offset: int) -> object:
            site = self._sites[id(code)]
            if site.role:
                self._watcher.sink.enter(site, sys._getframe(1))
                return None
            self._watcher.sink.ran(site)
            if not site.is_shared:
                if site.armings > _HOT:
                    return None
                self._silent.append(site)
            return sys.monitoring.DISABLE

        def _thrown(self, code: CodeType, offset: int, error: BaseException) -> None:
            """A generator that resumes with an exception has no PY_RESUME."""
            if (site := self._sites.get(id(code))) and site.role:
                self._watcher.sink.enter(site, sys._getframe(1))
            elif site:
                self._watcher.sink.ran(site)

        def _ended(self, code: CodeType, offset: int, value: object) -> None:
            sink = self._watcher.sink
            if sink.entered:
                sink.leave(sys._getframe(1))

        def arm(self, *, afresh: bool = False) -> None:
            if afresh:
                # One that was armed while another thread was silencing it has stayed silent.
                self._silent += set(self._hot).difference(self._silent)
            while self._silent:
                site = self._silent.pop()
                sys.monitoring.set_local_events(self._TOOL, site.code, 0)
                sys.monitoring.set_local_events(self._TOOL, site.code, site.events)
                if not site.armings:
                    self._hot.append(site)
                site.armings += 1
            while afresh and self._hot:
                self._hot.pop().armings = 0

        def intact(self) -> bool:
            return sys.monitoring.get_events(self._FINDER) != 0 and sys.monitoring.get_tool(4) == "nox-layers"


class Traced(Calls):
    """Before Python 3.12. A trace function is the cheaper, but yields to coverage and debuggers."""

    def __init__(self, watcher: Watcher) -> None:
        import threading

        super().__init__(watcher)
        self._threading = threading
        self._is_installing = self._was_displaced = False
        foreign: set[object] = set()
        sites: dict[tuple[str, int, str], Site | None] = {}

        def ended(frame: FrameType, event: str, value: object) -> Any:
            if event == "return" and watcher.sink.entered and not _is_waiting(frame):
                watcher.sink.leave(frame)
            return ended

        def started(frame: FrameType, event: str, value: object) -> Any:
            # Reading f_code raises an audit event, which costs more than all the rest.
            file = frame.f_globals.get("__file__")
            if file in foreign:
                return None
            code = frame.f_code
            key = code.co_filename, code.co_firstlineno, code.co_name
            try:
                site = sites[key]
            except KeyError:
                site = sites[key] = self._site(code, frame)
                if isinstance(file, str) and watcher.places.name(file) is None:
                    foreign.add(file)
            if site is None or site.is_shared:
                return None
            if not site.role:
                watcher.sink.ran(site)
                return None
            watcher.sink.enter(site, frame)
            if not self._profiles:
                frame.f_trace_lines = False
            return ended

        def profile(frame: FrameType, event: str, value: object) -> None:
            if event == "call":
                started(frame, event, value)
            elif event == "return":
                ended(frame, event, value)

        self._trace, self._profile = started, profile
        self._profiles = sys.gettrace() is not None
        self._install()

    def _install(self) -> None:
        self._is_installing = True
        if self._profiles:
            sys.setprofile(self._profile)
            self._threading.setprofile(self._profile)
        else:
            sys.settrace(self._trace)
            self._threading.settrace(self._trace)
        self._is_installing = False

    def displace(self, event: str) -> None:
        # Each new thread installs what `threading` holds.
        if self._is_installing or sys._getframe(2).f_globals.get("__name__") == "threading":
            return
        if event == "sys.settrace":
            self._profiles = True
            if sys.getprofile() is None:
                self._install()
            elif sys.getprofile() is not self._profile:
                self._was_displaced = True
        elif self._profiles:
            self._was_displaced = True

    def intact(self) -> bool:
        if self._profiles:
            in_place = sys.getprofile() is self._profile and self._threading.getprofile() is self._profile
        else:
            in_place = sys.gettrace() is self._trace and self._threading.gettrace() is self._trace
        was_displaced, self._was_displaced = self._was_displaced, False
        if not in_place:
            self._profiles = True
            # Another's profiler stays, and every test that it covers counts as unseen.
            if sys.getprofile() in (None, self._profile):
                self._install()
        return in_place and not was_displaced


def _is_waiting(frame: FrameType) -> bool:
    """Whether a coroutine's frame has stopped at an ``await``."""
    code = frame.f_code
    if not code.co_flags & _COROUTINE:
        return False
    from opcode import opname

    # Python 3.10 steps back one instruction, to repeat it.
    return any(opname[op].startswith("YIELD") for op in code.co_code[frame.f_lasti : frame.f_lasti + 4 : 2])
