"""All that we know of other plugins' insides. They took the main process for the only one."""

from __future__ import annotations

import faulthandler
import os
import sys
from typing import Any

import pytest


def _captures(config: pytest.Config) -> list[Any]:
    capture = getattr(config.pluginmanager.getplugin("capturemanager"), "_global_capturing", None)
    return [
        stream
        for stream in ((capture.out, capture.err) if capture else ())
        if hasattr(stream, "targetfd_save")
    ]


def capture_files(config: pytest.Config) -> list[int]:
    """The descriptors of the files in which pytest captures standard output and error."""
    return [stream.tmpfile.fileno() for stream in _captures(config)]


def saved_stdout(config: pytest.Config) -> list[int]:
    return [stream.targetfd_save for stream in _captures(config)[:1]]


class _Muted:
    """Stands in for the terminal reporter, with all of its attributes and none of its hooks."""

    def __init__(self, terminal: object) -> None:
        self._terminal = terminal

    def __getattr__(self, name: str) -> Any:
        return getattr(self._terminal, name)


class _Subtests:
    """pytest fails a test for its subtests only when the terminal reporter asks for its status."""

    def __init__(self, config: pytest.Config) -> None:
        self._config, self._seen = config, False

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._seen |= type(report) is not pytest.TestReport
        if self._seen:
            self._config.hook.pytest_report_teststatus(report=report, config=self._config)


def mute(config: pytest.Config, output: int) -> None:
    """Leave reporting to the main process, so that ``output`` holds only what explains a crash."""
    manager = config.pluginmanager
    if terminal := manager.getplugin("terminalreporter"):
        manager.unregister(terminal)
        manager.register(_Muted(terminal), "terminalreporter")
        manager.register(_Subtests(config))
    sys.stdout.flush()
    os.ftruncate(output, 0)
    if faulthandler.is_enabled():
        faulthandler.enable(output)


def _coverage(config: pytest.Config) -> Any:
    return getattr(config.pluginmanager.getplugin("_cov"), "cov_controller", None)


def become_controller(config: pytest.Config) -> None:
    if terminal := config.pluginmanager.getplugin("terminalreporter"):
        terminal.showfspath = False
    if measuring := _coverage(config):
        measuring.__class__ = sys.modules["pytest_cov.engine"].DistMaster
        measuring.cov._warn_no_data = measuring.cov._warn_unimported_source = False
        measuring.cov.config.paths.setdefault("source", [measuring.topdir])


def become_worker(config: pytest.Config) -> None:
    manager = config.pluginmanager
    for plugin in manager.get_plugins():
        # These write one file for the whole run.
        if type(plugin).__module__.startswith(("_pytest.junitxml", "pytest_html.")):
            manager.unregister(plugin)
    if measuring := _coverage(config):
        # coverage itself notices the fork, and starts a data file of its own.
        measuring.__class__ = sys.modules["pytest_cov.engine"].DistWorker
        measuring.is_collocated, measuring.nodeid = True, config.workerinput["workerid"]  # type: ignore[attr-defined]
    if key := getattr(manager.getplugin("metadata"), "metadata_key", None):
        config.workeroutput["metadata"] = config.stash[key]  # type: ignore[attr-defined]
