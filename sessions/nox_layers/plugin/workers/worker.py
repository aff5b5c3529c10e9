"""A forked worker: it turns a copy of the main process into what plugins know as an xdist worker."""

from __future__ import annotations

import contextlib
import os
import random
import sys
import tempfile
import warnings
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any

import pytest

from nox_layers.errors import UserError
from nox_layers.plugin import process
from nox_layers.plugin.workers import guards, holdings, identity, neighbours
from nox_layers.plugin.workers.options import output_file
from nox_layers.plugin.workers.wire import Wire, plain


@dataclass
class Birth:
    wire: Wire
    workerinput: dict[str, Any]
    basetemp: Path | None
    seed: int
    #: The attributes of a report to which nothing has been added.
    report_size: int


class Forked(BaseException):
    """Takes a new fork out of the controller's code."""

    def __init__(self, birth: Birth) -> None:
        self.birth = birth


class Worker:
    def __init__(self, session: pytest.Session, birth: Birth) -> None:
        assert process.settings
        self._session, self._config, self._wire = session, session.config, birth.wire
        self._report_size = birth.report_size
        self._events: list[tuple[Any, ...]] = []
        self._queue: deque[int | None] = deque()
        self._shows_starts = self._config.getoption("verbose", 0) > 0
        name = birth.workerinput["workerid"]
        self._take_own_output(output_file(process.settings.folder, name))
        holdings.unshare_positions()
        identity.take(name, birth.workerinput["workercount"], birth.workerinput["testrunuid"])
        self._take_own_config(birth)
        random.seed(birth.seed)
        if numpy := sys.modules.get("numpy.random"):
            numpy.seed(birth.seed % 2**32)
        process.begin(process.settings, name)
        tempfile.tempdir = None

    def _take_own_output(self, output: Path) -> None:
        # The same descriptors, because logging handlers made during collection write to them.
        for fd in neighbours.capture_files(self._config):
            with tempfile.TemporaryFile(buffering=0) as own:
                os.dup2(own.fileno(), fd, inheritable=False)
        self._stdout = os.dup(1)
        self._output = guards.append_to(output)
        os.dup2(self._output, 1)
        # pytest points standard output back at these between tests.
        for fd in neighbours.saved_stdout(self._config):
            os.dup2(self._output, fd, inheritable=False)

    def _take_own_config(self, birth: Birth) -> None:
        config: Any = self._config
        manager = config.pluginmanager
        config.workerinput, config.workeroutput = birth.workerinput, {}
        config.option.dist, config.option.numprocesses = "no", None
        self._session.testsfailed = 0
        if birth.basetemp:
            config.option.basetemp = str(birth.basetemp)
            config._tmp_path_factory._given_basetemp, config._tmp_path_factory._basetemp = (
                birth.basetemp,
                None,
            )
        neighbours.become_worker(config)
        manager.register(self)
        # Registering replays the warnings of collection, which the main process has.
        self._events.clear()

    def run(self) -> None:
        session, run_test = self._session, self._config.hook.pytest_runtest_protocol
        self._send("ready")
        why = None
        try:
            following = self._next()
            while following is not None and not (why := session.shouldfail or session.shouldstop):
                self._index, following = following, self._next()
                started = perf_counter()
                run_test(
                    item=session.items[self._index],
                    nextitem=None if following is None else session.items[following],
                )
                self._send("complete", self._index, perf_counter() - started)
        except BaseException as error:
            why = f"{type(error).__name__}: {error}".rstrip(": ")
            raise
        finally:
            # Hooks and exit handlers may take down what was made before the fork, so wait for the others.
            self._send("idle", str(why or session.shouldstop or ""))
            while self._next() != -1:
                pass

    def _next(self) -> int | None:
        """A test's position; ``None`` after the last; -1 once it is time to end."""
        while not self._queue:
            messages = self._wire.receive()
            if messages is None:
                self._session.shouldfail = self._session.shouldfail or "the main process is gone"
                return -1
            for message in messages:
                self._queue.extend(message)
        return self._queue.popleft()

    def _send(self, *event: object) -> None:
        self._events.append(event)
        self._wire.send(self._events)
        self._events = []

    def pytest_runtest_logstart(self, nodeid: str, location: tuple[str, int | None, str]) -> None:
        event = ("logstart", nodeid, location)
        if self._shows_starts:
            self._send(*event)
        else:
            self._events.append(event)

    def pytest_runtest_logfinish(self, nodeid: str, location: tuple[str, int | None, str]) -> None:
        self._events.append(("logfinish", nodeid, location))

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        hook = self._config.hook
        is_usual = type(report) is pytest.TestReport
        fields = vars(report)
        if (
            is_usual
            and report.longrepr is None
            and len(fields) == self._report_size
            and not report.user_properties
        ):
            self._events.append(
                ("passed", self._index, {**fields, "_id": None} if "_id" in fields else fields)
            )
        else:
            self._send(
                "report",
                self._index,
                plain(hook.pytest_report_to_serializable(config=self._config, report=report)),
            )

    def pytest_warning_recorded(
        self, warning_message: warnings.WarningMessage, when: str, nodeid: str, location: object
    ) -> None:
        category = warning_message.category
        place = (str(warning_message.filename), warning_message.lineno)
        text = (str(warning_message.message), category.__module__, category.__qualname__)
        self._events.append(("warning", *text, *place, when, nodeid, location))

    def pytest_internalerror(self, excrepr: object, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        is_plain = isinstance(excinfo.value, UserError)
        self._send(
            "error", f"could not start: {excinfo.value}" if is_plain else f"had an internal error:\n{excrepr}"
        )

    @pytest.hookimpl(trylast=True)
    def pytest_unconfigure(self) -> None:
        self._send("finished", plain(self._config.workeroutput))  # type: ignore[attr-defined]
        with contextlib.suppress(OSError, ValueError):
            sys.stdout.flush()
        # What users' exit handlers print is for the terminal.
        for fd in (1, *neighbours.saved_stdout(self._config)):
            os.dup2(self._stdout, fd)
