"""Starts the watching of a process, and the log through which a child reports to whoever started it."""

from __future__ import annotations

import marshal
import os

from nox_layers.plugin.tracing import LOG_VARIABLE, ROOT_VARIABLE, calls
from nox_layers.plugin.tracing.places import Places
from nox_layers.plugin.tracing.probes import PROJECT, Probes
from nox_layers.system.forks import after_fork

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType

    from nox_layers.plugin.tracing.calls import Site
    from nox_layers.plugin.tracing.collector import Collector


class Log:
    """The sink of a child process. It writes as things happen, because it may be killed."""

    entered = False

    def __init__(self, watcher: Watcher, path: str) -> None:
        self._watcher, self._path = watcher, path
        self._told: set[tuple[str, str]] = set()

    def prepare(self, site: Site, frame: FrameType) -> bool:
        return True

    def ran(self, site: Site) -> None:
        site.is_shared = True
        line = 0 if site.code.co_name == "<module>" else site.code.co_firstlineno
        self.note("code", f"{line} {site.path}", PROJECT)
        self._watcher.probes.patch_loaded()

    def enter(self, site: Site, frame: FrameType) -> None:
        self.ran(site)

    def leave(self, frame: FrameType) -> None:
        pass

    def note(self, event: str, name: str, asker: str) -> None:
        if (event, name) not in self._told:
            self._told.add((event, name))
            try:
                with open(self._path, "ab", buffering=0) as file:
                    file.write(marshal.dumps((os.getpid(), event, name, asker), 2))
            except OSError:  # The run is over, and its folder gone.
                return


class Watcher:
    def __init__(self, root: str, log: str) -> None:
        self.places, self.log = Places(root, logs=os.path.dirname(log)), log
        self.sink: Log | Collector = Log(self, log)
        self.calls = calls.watch(self)
        self.probes = Probes(self)
        self.sink.note("start", "", PROJECT)
        after_fork(self._forked)

    def _forked(self) -> None:
        self.sink = Log(self, self.log)
        self.calls.arm()


watcher: Watcher | None = None


def start() -> None:
    global watcher
    root, log = os.environ.get(ROOT_VARIABLE), os.environ.get(LOG_VARIABLE)
    if root and log and watcher is None:
        watcher = Watcher(root, log)
