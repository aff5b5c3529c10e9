"""All that we know of other plugins' insides. They took the main process for the only one."""

from __future__ import annotations

import faulthandler
import os
import sys
from typing import Any

import pytest

#: Plugins whose work is done in the main process: by name, and by module.
_MAIN_ONLY = ("nox-layers-recorder", "nox-layers-director", "lfplugin", "nfplugin")
_WRITE_ONE_FILE = ("_pytest.junitxml", "pytest_html.")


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


def silence(config: pytest.Config, plugin: object) -> None:
    """Take a plugin's hooks away. It stays registered, as other code may look for it."""
    for hook in set(config.pluginmanager.get_hookcallers(plugin) or ()):
        hook._remove_plugin(plugin)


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
        silence(config, terminal)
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
    manager.unregister(name="dsession")
    for name, plugin in manager.list_name_plugin():
        if name in _MAIN_ONLY or type(plugin).__module__.startswith(_WRITE_ONE_FILE):
            silence(config, plugin)
    if measuring := _coverage(config):
        # coverage itself notices the fork, and starts a data file of its own.
        measuring.__class__ = sys.modules["pytest_cov.engine"].DistWorker
        measuring.is_collocated, measuring.nodeid = True, config.workerinput["workerid"]  # type: ignore[attr-defined]
    if key := getattr(manager.getplugin("metadata"), "metadata_key", None):
        config.workeroutput["metadata"] = config.stash[key]  # type: ignore[attr-defined]
