"""xdist's controller, started after collection, with our scheduler and a stricter view of faults."""

from __future__ import annotations

import re
import signal
from collections import Counter
from collections.abc import Sequence
from typing import Any

import pytest
from xdist.dsession import DSession

from nox_layers.plugin import process
from nox_layers.plugin.workers import guards, neighbours
from nox_layers.plugin.workers.options import output_file
from nox_layers.plugin.workers.scheduler import Scheduler
from nox_layers.plugin.workers.units import file_of
from nox_layers.words import some

_LEAST_RESTARTS = 16


class Controller(DSession):  # type: ignore[misc]
    """A subclass makes ``nodemanager``, and says how each of its workers ended."""

    # The session is well past these.
    pytest_sessionstart = pytest_collection = pytest_runtestloop = pytest_xdist_make_scheduler = None

    def __init__(self, session: pytest.Session, specs: list[str], dist: str) -> None:
        assert process.settings
        session.config.option.tx, session.config.option.dist = specs, "load" if dist == "no" else dist
        neighbours.become_controller(session.config)
        super().__init__(session.config)
        self._session, self._folder = session, process.settings.folder
        self._stop = guards.Stop(session, self._folder)
        self.shouldstop: bool | str = False
        self._has_errors = False
        self._collected: set[Any] = set()
        self._collection_errors: dict[Any, str] = {}
        self._finished: list[Any] = []
        self._with_failures: set[Any] = set()
        manager = self.config.pluginmanager
        if self.terminal:
            # Its lines about starting and collecting come too late to be of use.
            manager.unregister(self.trdist)
        manager.register(self, "dsession")

    def exit_status(self, node: Any) -> int | None:
        """Wait for a worker's process. ``None`` for one on another machine."""
        raise NotImplementedError

    def start(self) -> None:
        self._active_nodes.update(self.nodemanager.setup_nodes(self.queue.put))

    def run(self, scheduler: Scheduler, ids: list[str]) -> None:
        self._ids = ids
        self.sched = self.config.hook.pytest_xdist_make_scheduler(config=self.config, log=self.log)
        if self.sched is None and self.config.option.dist == "each":
            self.sched = DSession.pytest_xdist_make_scheduler(self, self.config, self.log)
        self.sched = self.sched or scheduler
        if self.config.option.maxworkerrestart is None:
            self._max_worker_restart = max(_LEAST_RESTARTS, 4 * len(self.nodemanager.specs))
        while self._active_nodes:
            self.loop_once()
            if self.shouldstop and not self.shuttingdown:
                self._stop.set()
                self.triggershutdown()
        for node in self._finished:
            status = self.exit_status(node)
            if status and not self.shouldstop and not (status == 1 and node in self._with_failures):
                self.error(node, f"{_ending(status)} after its last test{self._output(node)}")
        if self._session.shouldfail:
            raise self._session.Failed(self._session.shouldfail)
        if self.shouldstop and not self._has_errors:
            raise self._session.Interrupted(self.shouldstop)

    def halt(self, why: str) -> None:
        self.shouldstop = self.shouldstop or why

    def error(self, node: Any, text: str) -> None:
        """A fault outside any test. It fails the run, and no further test starts."""
        where = f"worker {node.gateway.id}" if node else "worker start-up"
        if not self._has_errors:
            self.config.pluginmanager.getplugin("nox-layers-recorder").write(
                "error", where, f"{where} {text}"
            )
            if self.terminal:
                self.terminal.write_line(f"ERROR: {where} {text}", red=True)
        self._has_errors = True
        self._session.testsfailed += 1
        self.halt(where)

    def _output(self, node: Any) -> str:
        file = output_file(self._folder, node.gateway.id)
        text = file.read_text(encoding="utf-8", errors="replace").strip() if file.exists() else ""
        return f":\n{text[-20_000:]}" if text else ""

    def worker_collectreport(self, node: Any, rep: pytest.CollectReport) -> None:
        # The main process has reported its own collection. This matters only if tests are missing.
        if rep.failed:
            self._collection_errors.setdefault(node, f"\nIt could not collect {rep.nodeid}:\n{rep.longrepr}")

    def worker_collectionfinish(self, node: Any, ids: Sequence[str], **groups: Any) -> None:
        self._collected.add(node)
        if ids is not self._ids:
            ours, theirs = Counter(self._ids), Counter(ids)
            # A remote worker does not pick the layer's tests, so it may have more.
            missing, extra = list(ours - theirs), list(theirs - ours) if node.gateway.spec.popen else []
            if missing or extra:
                self.error(node, _difference(missing, extra) + self._collection_errors.get(node, ""))
        if not self.shuttingdown and not self.shouldstop:
            self.config.hook.pytest_xdist_node_collection_finished(node=node, ids=ids)
            self.sched.add_node_collection(node, ids, *groups.values())
            if self.sched.collection_is_completed:
                self.sched.schedule()

    def worker_testreport(self, node: Any, rep: pytest.TestReport) -> None:
        if rep.outcome == "failed":
            self._with_failures.add(node)
        super().worker_testreport(node, rep)

    def worker_internal_error(self, node: Any, formatted_error: str) -> None:
        self.error(node, f"had an internal error:\n{formatted_error}")

    def worker_workerfinished(self, node: Any) -> None:
        self.config.hook.pytest_testnodedown(node=node, error=None)
        self._active_nodes.remove(node)
        self._finished.append(node)
        output = node.workeroutput
        neighbours.take_output(self.config, output)
        unfinished = node in self.sched.nodes and self.sched.remove_node(node)
        if node not in self._collected:
            self.error(node, f"ended before it had collected{self._output(node)}")
        elif why := output.get("shouldstop") or output.get("shouldfail") or unfinished:
            self.halt(f"worker {node.gateway.id} was interrupted in {why}" if why == unfinished else str(why))

    def worker_errordown(self, node: Any, error: object) -> None:
        self.config.hook.pytest_testnodedown(node=node, error=error)
        self._active_nodes.remove(node)
        status = self.exit_status(node)
        ending = f"was lost ({error})" if status is None else _ending(status)
        running = node in self.sched.nodes and self.sched.remove_node(node)
        if not running:
            when = "after its last test" if node in self._collected else "as it started"
            self.error(node, f"{ending} {when}{self._output(node)}")
            return
        output = self._output(node)
        if re.search(r"^Timeout \([\d:.]+\)!", output, re.MULTILINE):
            ending = "was ended for passing `test-timeout`"
        self._report_crash(
            node, running, f"worker {node.gateway.id} crashed: it {ending} during this test{output}"
        )
        self._failed_nodes_count += 1
        if self.sched.tests_finished or self.shouldstop:
            return
        if self._failed_nodes_count > self._max_worker_restart:
            self.error(
                node, f"was not replaced: {self._failed_nodes_count} have crashed (--max-worker-restart)"
            )
        else:
            self.shuttingdown = False
            self._clone_node(node)

    def _report_crash(self, node: Any, test: str, text: str) -> None:
        location = (file_of(test), None, test.partition("::")[2])
        report: Any = pytest.TestReport(test, location, {}, "failed", text, "call", worker_id=node.gateway.id)
        report.node = node
        self.config.hook.pytest_handlecrashitem(crashitem=test, report=report, sched=self.sched)
        if report.failed:
            self._stop.count_failure()
        self.worker_testreport(node, report)
        # Reporters take a test to be over at its teardown.
        teardown = pytest.TestReport(
            test, location, {}, "passed", None, "teardown", worker_id=node.gateway.id
        )
        self.worker_testreport(node, teardown)
        self.worker_logfinish(node, test, location)

    def pytest_sessionfinish(self) -> None:
        # After an interruption, workers may still be running.
        self._stop.set()
        self.nodemanager.teardown_nodes()


def _ending(status: int) -> str:
    if status < 0:
        return f"was killed by signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}"


def _difference(missing: list[str], extra: list[str]) -> str:
    lines = ["collected different tests: give them the same ids in every process, or set workers = 1."]
    for label, tests in (("It lacks", missing), ("Only it has", extra)):
        if tests:
            lines.append(f"{label} {some(tests, 3)}.")
    return "\n".join(lines)
