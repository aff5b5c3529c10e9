"""``changed -- --watch``. Each round is a new nox, so neither code nor settings are ever stale."""

import os
import queue
import signal
import sys
import threading
from pathlib import Path

import watchfiles

from nox_layers.config.model import Project
from nox_layers.errors import UserError
from nox_layers.plugin.tracing.places import BY_PRODUCTS
from nox_layers.system.processes import Child
from nox_layers.terminal import say

#: Time for fixtures to be torn down after Ctrl-C.
_GRACE = 15
#: When only data files change during this many rounds in a row, the tests are writing them.
_ECHOES = 3


class Saves:
    """Listens from before the first round, so that a save during a round brings another."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._batches: queue.SimpleQueue[set[str] | Exception] = queue.SimpleQueue()
        self._stop, self._listening = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._listen)

    def __enter__(self) -> "Saves":
        self._thread.start()
        self._listening.wait()
        return self

    def __exit__(self, *error: object) -> None:
        self._stop.set()
        self._thread.join()

    def _listen(self) -> None:
        usual = watchfiles.DefaultFilter(ignore_dirs=[*watchfiles.DefaultFilter.ignore_dirs, *BY_PRODUCTS])

        def is_save(change: watchfiles.Change, path: str) -> bool:
            # From the root, as the project may itself lie in a folder that the filter knows.
            name = os.path.relpath(path, self._root)
            return usual(change, name) and not os.path.basename(name).startswith(
                (".coverage", "pytest-cache-")
            )

        try:
            for changes in watchfiles.watch(
                self._root,
                watch_filter=is_save,
                stop_event=self._stop,
                rust_timeout=100,
                yield_on_timeout=True,
                ignore_permission_denied=True,
            ):
                self._listening.set()
                if changes:
                    self._batches.put({path for _, path in changes})
        except Exception as error:
            self._batches.put(error)
            self._listening.set()

    def take(self, timeout: float | None) -> set[str]:
        """The paths that changed, after waiting up to ``timeout`` for the first."""
        paths: set[str] = set()
        try:
            while True:
                if isinstance(batch := self._batches.get(timeout=0 if paths else timeout), Exception):
                    raise UserError(f"cannot watch {self._root}: {batch}; try WATCHFILES_FORCE_POLLING=1")
                paths |= batch
        except queue.Empty:
            return paths


def watch(project: Project) -> None:
    # nox has moved to the noxfile's folder, so a relative -f no longer holds.
    args = [arg for arg in sys.argv[1:] if arg != "--watch"]
    for index, arg in enumerate(args[: args.index("--")] if "--" in args else []):
        if arg in ("-f", "--noxfile"):
            args[index + 1] = os.path.basename(args[index + 1])
        elif arg.startswith("--noxfile="):
            args[index] = f"--noxfile={os.path.basename(arg.partition('=')[2])}"
    echoes = 0
    try:
        with Saves(project.root) as saves:
            while True:
                command = [sys.executable, "-m", "nox", *args]
                with Child(
                    command, env=os.environ, cwd=Path.cwd(), stop_signal=signal.SIGINT, grace=_GRACE
                ) as child:
                    child.wait()
                during = saves.take(timeout=0.2)
                echoes = echoes + 1 if during and not any(path.endswith(".py") for path in during) else 0
                if not during or echoes >= _ECHOES:
                    echoes = 0
                    say("watching for changes; Ctrl-C ends it")
                    saves.take(timeout=None)
    except KeyboardInterrupt:
        say("stopped watching")
