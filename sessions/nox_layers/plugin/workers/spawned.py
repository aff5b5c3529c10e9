"""Workers that xdist starts in its usual way, here or, with ``--tx``, on other machines."""

from __future__ import annotations

import contextlib
import copy
import os
import subprocess
import sys
from typing import Any

import execnet
import pytest
from xdist.workermanage import NodeManager

from nox_layers import protocol
from nox_layers.plugin import isolation, process
from nox_layers.plugin.workers.controller import Controller

_OUR_PLUGIN = "nox_layers.plugin"
_HAS_US = "import importlib.util; channel.send(importlib.util.find_spec('nox_layers') is not None)"
#: Seconds that an interrupted worker has to tear its fixtures down.
_GRACE = 30


class SpawnController(Controller):
    def __init__(self, session: pytest.Session, specs: list[str], dist: str) -> None:
        super().__init__(session, specs, dist)
        self.nodemanager = NodeManager(self.config)
        self._invocation = self.config.invocation_params
        self._gateways: list[Any] = []
        self._boot: str | None = None
        # The arguments hold relative paths, and collection may have moved us.
        os.chdir(self._invocation.dir)
        # Ids such as "case0" must mean the same in every worker, also when they come from a set.
        os.environ.setdefault("PYTHONHASHSEED", str(int.from_bytes(os.urandom(3), "big")))
        if not all(_is_ours(spec) for spec in self.nodemanager.specs):
            process.finding(
                "workers", "tests on --tx workers ran without the layer's isolation, services and env"
            )

    def start(self) -> None:
        # The layer was pointed at these, so they are not somebody's development server.
        isolation.allow(os.environ, *(spec.socket for spec in self.nodemanager.specs if spec.socket))
        try:
            super().start()
        except (OSError, EOFError, execnet.HostNotFound) as error:
            self.error(None, f"failed with {error!r}: check any --tx that you gave")
            raise self._session.Failed from None

    def pytest_xdist_newgateway(self, gateway: Any) -> None:
        """Called just before xdist sends this worker its program and arguments."""
        self._gateways.append(gateway)
        gateway._rinfo()  # Cached for pytest-cov, which asks once the worker is gone.
        # pytest-benchmark says this in any worker, which is a crash where warnings are errors.
        args = ["-W", "ignore:Benchmarks are automatically disabled", *self._invocation.args]
        if _is_ours(gateway.spec):
            settings = self.config.option.nox_layers_settings
            given = (settings, gateway.id, sys.argv)
            self._boot = f"from {__package__}.boot import serve; serve(channel, *{given!a})"
        else:
            # Its process may outlive the run, and cannot read our settings. We pick its tests from here.
            self._boot = None
            args = [arg for arg in args if not arg.startswith(protocol.SETTINGS_OPTION)]
            if not gateway.remote_exec(_HAS_US).receive():
                del args[args.index(_OUR_PLUGIN) - 1 : args.index(_OUR_PLUGIN) + 1]
        invocation = copy.copy(self._invocation)
        object.__setattr__(invocation, "args", tuple(args))
        self.config.invocation_params = invocation

    def pytest_xdist_getremotemodule(self) -> str | None:
        self.config.invocation_params = self._invocation
        return self._boot

    def worker_warning_recorded(self, warning_message: Any, when: str, nodeid: str, location: Any) -> None:
        if when == "runtest":  # The main process has had the others itself.
            super().worker_warning_recorded(warning_message, when, nodeid, location)

    def exit_status(self, node: Any) -> int | None:
        return _process(node.gateway).wait() if _is_ours(node.gateway.spec) else None

    def pytest_sessionfinish(self) -> None:
        self._stop.set()
        for node in self._active_nodes:
            node.shutdown()
        for gateway in self._gateways:
            if _is_ours(gateway.spec):
                with contextlib.suppress(subprocess.TimeoutExpired):
                    _process(gateway).wait(_GRACE)
        super().pytest_sessionfinish()


def _is_ours(spec: Any) -> bool:
    return bool(spec.popen and not (spec.via or spec.python or spec.chdir))


def _process(gateway: Any) -> subprocess.Popen[bytes]:
    return gateway._io.popen  # type: ignore[no-any-return]
