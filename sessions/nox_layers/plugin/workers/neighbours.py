"""All that we know of other plugins' insides. They took the main process for the only one."""

from __future__ import annotations

import faulthandler
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

import pytest

_IGNORE_ROUTINE = {
    f"_pytest.{name}"
    for name in ("cacheprovider", "logging", "main", "runner", "skipping", "subtests", "terminal")
}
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
        # Kept, deselected tests would slow every ``gc.collect()`` that a test calls.
        terminal.stats.pop("deselected", None)
        manager.register(_Subtests(config))
    sys.stdout.flush()
    os.ftruncate(output, 0)
    if faulthandler.is_enabled():
        faulthandler.enable(output)


def _coverage(config: pytest.Config) -> Any:
    return getattr(config.pluginmanager.getplugin("_cov"), "cov_controller", None)


def _junit(config: pytest.Config) -> Any:
    key = getattr(sys.modules.get("_pytest.junitxml"), "xml_key", None)
    return config.stash.get(key, None) if key else None


def take_output(config: pytest.Config, output: dict[str, Any]) -> None:
    """In the main process, from a worker that has finished."""
    if junit := _junit(config):
        known = junit.global_properties
        known += [pair for pair in output.get("junit_properties", ()) if pair not in known]


def listeners_to_routine(config: pytest.Config) -> list[Callable[[pytest.TestReport], object]] | None:
    """Our hooks, if nothing else has a use for a test's start, or for a set-up or teardown that passed."""
    shows_them = config.getoption("durations", None) is not None or config.getoption("verbose", 0) > 0
    terminal = config.pluginmanager.getplugin("terminalreporter")
    if shows_them or not terminal or terminal.showlongtestinfo or terminal._show_progress_info == "times":
        return None
    ours = [config.pluginmanager.getplugin(name) for name in ("nox-layers-recorder", "nox-layers-director")]
    for name in ("pytest_runtest_logstart", "pytest_runtest_logreport", "pytest_report_teststatus"):
        for found in getattr(config.hook, name).get_hookimpls():
            if found.plugin not in ours and found.function.__module__ not in _IGNORE_ROUTINE:
                return None
    return [plugin.pytest_runtest_logreport for plugin in ours if plugin]


def _rerun_server(config: pytest.Config) -> Any:
    """pytest-rerunfailures counts reruns in the main process, behind a socket that it opens in any run."""
    database = getattr(config, "failures_db", None)
    return database if type(database).__name__ == "ServerStatusDB" else None


def harmless_holdings(config: pytest.Config) -> tuple[list[int], list[int | None]]:
    """The descriptors and the threads that a forked worker replaces, or does without."""
    server = _rerun_server(config)
    if server is None:
        return capture_files(config), []
    threads = [each for each in threading.enumerate() if getattr(each, "_target", None) == server.run_server]
    return [*capture_files(config), server.sock.fileno()], [thread.native_id for thread in threads]


def become_controller(config: pytest.Config) -> None:
    if terminal := config.pluginmanager.getplugin("terminalreporter"):
        terminal.showfspath = False
    if measuring := _coverage(config):
        measuring.__class__ = sys.modules["pytest_cov.engine"].DistMaster
        measuring.cov._warn_no_data = measuring.cov._warn_unimported_source = False
        measuring.cov.config.paths.setdefault("source", [measuring.topdir])


def become_worker(config: Any) -> None:
    manager = config.pluginmanager
    manager.unregister(name="dsession")
    for name, plugin in manager.list_name_plugin():
        if name in _MAIN_ONLY or type(plugin).__module__.startswith(_WRITE_ONE_FILE):
            silence(config, plugin)
    if junit := _junit(config):
        config.workeroutput["junit_properties"] = junit.global_properties = []
    if measuring := _coverage(config):
        # Before version 7, it would take each test for one that pytest-forked runs.
        manager.getplugin("_cov").pid = os.getpid()
        # coverage itself notices the fork, and starts a data file of its own.
        measuring.__class__ = sys.modules["pytest_cov.engine"].DistWorker
        measuring.config, measuring.is_collocated, measuring.nodeid = (
            config,
            True,
            config.workerinput["workerid"],
        )
    if key := getattr(manager.getplugin("metadata"), "metadata_key", None):
        config.workeroutput["metadata"] = config.stash[key]
    if _rerun_server(config):
        address = [
            config.workerinput[key] for key in ("sock_port", "statusdb_token") if key in config.workerinput
        ]
        config.failures_db = sys.modules["pytest_rerunfailures"].ClientStatusDB(*address)
