"""Appends each result to the results file as it happens, so that a crash loses none."""

from __future__ import annotations

import os
import sys
from collections.abc import Generator
from json import dumps
from os import getpid, write  # Bound now, because tests patch ``os``.
from typing import Any

import pytest

from nox_layers import protocol
from nox_layers.plugin import process


class Recorder:
    def __init__(self, settings: protocol.Settings) -> None:
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)
        self._file = os.open(os.path.join(settings.folder, protocol.RESULTS), flags, 0o666)
        # Workers report through the main process, and a child that a test forked does not report.
        self._pid = getpid() if process.name == process.MAIN else None
        #: The outcome, start, seconds and message of each test that has not ended.
        self._running: dict[str, list[Any]] = {}

    def write(self, *entry: object) -> None:
        if getpid() == self._pid:
            line = dumps(entry).encode() + b"\n"
            while line:
                line = line[write(self._file, line) :]

    def pytest_sessionstart(self) -> None:
        self.write("start", {"python": sys.version.split()[0], "pytest": pytest.__version__})

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if isinstance(collector, pytest.File):
            self.write("collecting", collector.nodeid)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.write("error", report.nodeid or "collection", report.longreprtext)
        elif report.skipped:
            self.write("result", report.nodeid, "skipped", 0, 0, "", _skip_reason(report))

    @pytest.hookimpl(trylast=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        picker: Any = session.config.pluginmanager.get_plugin("nox-layers-picker")
        self.write("selected", [item.nodeid for item in session.items])
        self.write("left", picker.left)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        state = self._running.setdefault(report.nodeid, [None, getattr(report, "start", 0), 0.0, ""])
        is_subtest = hasattr(report, "context")
        state[2] += 0 if is_subtest else report.duration
        if report.failed:
            output = "".join(f"\n--- {title} ---\n{text}" for title, text in report.sections)
            state[3] = (f"{state[3]}\n" if state[0] == "failed" else "") + report.longreprtext + output
            state[0] = "failed"
        elif state[0] != "failed" and not is_subtest:
            expected = hasattr(report, "wasxfail")
            if report.skipped:
                state[0], state[3] = "xfailed" if expected else "skipped", _skip_reason(report)
            elif report.passed and report.when == "call":
                state[0] = "xpassed" if expected else "passed"
        # pytest-forked reports a crash under a phase of its own.
        if report.when not in ("setup", "call"):
            outcome, started, seconds, message = self._running.pop(report.nodeid)
            if outcome:
                worker = getattr(report, "worker_id", "")
                self.write(
                    "result", report.nodeid, outcome, round(started, 4), round(seconds, 5), worker, message
                )

    def pytest_internalerror(self, excrepr: object) -> None:
        self.write("error", "pytest itself", str(excrepr))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, None, None]:
        yield
        self.write("end", int(session.exitstatus))


def _skip_reason(report: pytest.TestReport | pytest.CollectReport) -> str:
    if isinstance(report.longrepr, (tuple, list)):
        return str(report.longrepr[2]).removeprefix("Skipped: ")
    return str(getattr(report, "wasxfail", ""))
