"""Ends a process that ran pytest: as Python would, but soon, and whatever its threads do."""

from __future__ import annotations

import atexit
import contextlib
import gc
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from typing import NoReturn

from nox_layers.errors import UserError
from nox_layers.plugin import process
from nox_layers.plugin.workers import holdings

_THREAD_GRACE = 2


def leave_after(run: Callable[[], int], *, can_return: bool = True) -> NoReturn:
    """Then wait for threads, run users' exit handlers and then ours, and skip the interpreter's teardown."""
    try:
        status = run()
    except KeyboardInterrupt:
        status = 2
    except UserError as error:
        process.finding("error", str(error), fails=True)
        print(error, file=sys.stderr)
        status = 4
    except SystemExit as error:
        if isinstance(error.code, str):
            print(error.code, file=sys.stderr)
        status = error.code if isinstance(error.code, int) else 1
    except BaseException:
        traceback.print_exc()
        status = 3
    stuck = True
    try:
        stuck = _wait_for_threads()
        atexit._run_exitfuncs()
    except KeyboardInterrupt:
        status = status or 2
    # Our clean-up is what Ctrl-C asks for, and nox ends us if it hangs. Children would inherit SIG_IGN.
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, lambda number, frame: None)
    try:
        process.end()
    except BaseException:
        traceback.print_exc()
        status = status or 3
    if holdings.may_have_unwritten_data(outside=process.settings.folder if process.settings else "/dev"):
        # Only the teardown closes the files that tests left open, and deletes the temporary ones.
        if can_return and not stuck:
            sys.exit(status)
        _flush_files()
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
    os._exit(status)


def _wait_for_threads() -> bool:
    """Whether any thread that Python would wait for is still running."""
    if not _awaited():
        return False
    # Thread pools end their idle threads in these, and wait for the busy ones.
    for handler in reversed(getattr(threading, "_threading_atexits", [])):
        threading.Thread(target=handler, daemon=True).start()
    deadline = time.monotonic() + _THREAD_GRACE
    for thread in _awaited():
        thread.join(max(0, deadline - time.monotonic()))
    if stuck := _awaited():
        names = ", ".join(thread.name for thread in stuck)
        process.finding(
            "thread", f"did not wait for threads that never ended ({names}): stop them in a fixture"
        )
    return bool(stuck)


def _awaited() -> list[threading.Thread]:
    current = threading.current_thread()
    return [thread for thread in threading.enumerate() if not thread.daemon and thread is not current]


def _flush_files() -> None:
    import io

    for found in gc.get_objects():
        if issubclass(type(found), (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)):
            with contextlib.suppress(Exception):
                found.flush()
