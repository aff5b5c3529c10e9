"""What surrounds each test, in whichever process runs it."""

from __future__ import annotations

import faulthandler
import os
import traceback
from collections.abc import Generator
from os import fstat, getpid, write  # Bound now, because tests patch ``os``.
from types import FrameType
from typing import Any

import pytest

from nox_layers import system
from nox_layers.plugin import process
from nox_layers.plugin.workers.options import output_file
from nox_layers.plugin.workers.wire import plain
from nox_layers.system.signals import alarm

#: Seconds that a test past its timeout has to give way, before its process is ended.
_GRACE = 5


def append_to(path: str | os.PathLike[str]) -> int:
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)


class Current:
    """Names the running test, and ends a fork of it that finds its way back into pytest."""

    def __init__(self) -> None:
        self._pid: int | None = None

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, None, None]:
        process.current_test, self._pid = item.nodeid, None
        yield
        process.current_test = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        # Not any sooner: pytest-forked runs the whole of a test in a fork.
        self._pid = getpid()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> None:
        if self._pid and self._pid != getpid():
            error = call.excinfo.value if call.excinfo else SystemExit()
            if isinstance(error, SystemExit) and isinstance(error.code, int | None):
                os._exit(error.code or 0)
            traceback.print_exception(error)
            os._exit(1)


class Stop:
    """The run's failures, a byte each in a file that every worker looks at before it starts a test."""

    def __init__(self, session: pytest.Session, folder: str) -> None:
        self._session = session
        self._maxfail: int = session.config.getoption("maxfail") or 0
        self._file = append_to(os.path.join(folder, "stop"))

    def count_failure(self) -> None:
        if self._maxfail:
            write(self._file, b"F")

    def set(self) -> None:
        write(self._file, b"!" * (self._maxfail or 1))

    def _heed(self) -> bool:
        if fstat(self._file).st_size < (self._maxfail or 1):
            return False
        # This also makes the running test's teardown take in every fixture.
        self._session.shouldfail = self._session.shouldfail or "the run was stopped"
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self) -> bool | None:
        return self._heed() or None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._maxfail:
            if report.failed and not hasattr(report, "wasxfail"):
                self.count_failure()
            self._heed()


class Sendable:
    """In a spawned worker, keeps a report from crashing it with a value that execnet cannot send."""

    @pytest.hookimpl(hookwrapper=True)
    def pytest_report_to_serializable(self, report: pytest.TestReport) -> Generator[None, Any, None]:
        outcome = yield
        if report.longrepr or report.sections or getattr(report, "user_properties", None):
            outcome.force_result(plain(outcome.get_result()))


class Timeout:
    """Fails a test where it stands. If it does not give way, shows its stack and ends the process."""

    def __init__(self, seconds: float, folder: str) -> None:
        self._seconds = seconds
        self._output = append_to(output_file(folder, process.name))

    def _expire(self, number: int, frame: FrameType | None) -> None:
        __tracebackhide__ = True
        pytest.fail(f"still running after {self._seconds:g}s: see the stack, or raise `test-timeout`")

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        pid, grace = getpid(), _GRACE if system.HAS_SIGNALS else 0
        faulthandler.dump_traceback_later(self._seconds + grace, exit=True, file=self._output)
        with alarm(self._seconds, self._expire):
            yield
        # In a test's own fork this would wait for a thread that is not there.
        if getpid() == pid:
            faulthandler.cancel_dump_traceback_later()

    pytest_runtest_setup = pytest_runtest_teardown = pytest_runtest_call
