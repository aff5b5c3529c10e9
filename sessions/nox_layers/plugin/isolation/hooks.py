"""Isolation's part in pytest: a profile for each worker, and the ``network`` marker."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Generator, Iterator
from typing import Any

import pytest

from nox_layers.plugin import isolation, process
from nox_layers.plugin.isolation import guard, hosts
from nox_layers.plugin.isolation.markers import any_marked
from nox_layers.plugin.isolation.profile import make_profile


def begin(name: str, options: dict[str, Any]) -> None:
    guard.start()
    if not os.path.isdir(parent := guard.variables.get(isolation.FOLDER_VARIABLE, "")):
        return  # A worker on another machine.
    # A worker that replaces a crashed one, or runs the layer again, starts clean.
    for folder in (os.path.join(parent, name + ("" if n == 0 else f".{n}")) for n in range(sys.maxsize)):
        with contextlib.suppress(FileExistsError):
            os.mkdir(folder)
            break
    profile = make_profile(folder)
    process.export({key: value for key, value in profile.items() if key not in options["keep"]})
    if tempfile := sys.modules.get("tempfile"):
        tempfile.tempdir = None  # type: ignore[attr-defined]


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    # pytest's own pytest-of-USER/pytest-N would leave no room for a Unix socket's name in tmp_path.
    if not getattr(config.option, "basetemp", True) and "TMPDIR" in process.per_worker_variables:
        config.option.basetemp = os.path.join(os.environ["TMPDIR"], "p")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_finish(session: pytest.Session) -> None:
    # A suite with no such test pays for no hook.
    if any_marked(session.items, "network"):
        session.config.pluginmanager.register(_NetworkMarker())


class _NetworkMarker:
    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, None, None]:
        with reaching(hosts.ANYWHERE) if item.get_closest_marker("network") else contextlib.nullcontext():
            yield


@contextlib.contextmanager
def reaching(*entries: str) -> Iterator[None]:
    """Widen the allow-list for a while, in this process and those that it starts."""
    name = isolation.HOSTS_VARIABLE
    before = guard.variables.get(name, "")
    os.environ[name] = guard.variables[name] = "\n".join([before, *entries])
    try:
        yield
    finally:
        os.environ[name] = guard.variables[name] = before
