"""Measures every Python process of a layer, and saves however that process ends."""

from __future__ import annotations

import atexit
import contextlib
import json
import os
import signal
import sys
from typing import TYPE_CHECKING, Any, NoReturn

from nox_layers.errors import UserError
from nox_layers.plugin.coverage import DATA, OPTIONS_VARIABLE, UNSAVED, import_coverage
from nox_layers.system.forks import after_fork

if TYPE_CHECKING:
    from coverage import Coverage

#: Each is about one process alone, which may well run none of the project's code.
_WARNINGS = [
    "already-imported",
    "module-not-imported",
    "module-not-measured",
    "no-data-collected",
    "no-sysmon",
]

_coverage: Coverage | None = None
_folder = ""
_saving = False


def start() -> None:
    """In any process but pytest's main one, which waits for ``begin``."""
    if "nox_layers.plugin" not in sys.orig_argv[:4] and OPTIONS_VARIABLE in os.environ:
        # Not every Python that a test starts has the layer's packages, or a working folder.
        with contextlib.suppress(ImportError, FileNotFoundError, UserError):
            _measure()
            _save_on_sigterm()


def begin(name: str, options: dict[str, Any]) -> None:
    from nox_layers.plugin import process

    if _coverage is None:
        # Tracing pytest's own imports would only cost time.
        import pytest  # noqa: F401

        _measure()
    # Tests see the handlers that they would under plain pytest.
    if signal.getsignal(signal.SIGTERM) is _on_sigterm:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
    process.at_end(_finish)


def _measure() -> None:
    global _coverage, _folder
    options = json.loads(os.environ[OPTIONS_VARIABLE])
    import_coverage(options["side"])
    from coverage.exceptions import ConfigError, CoverageException

    # The settings hold relative paths, and a child may have started anywhere.
    here = os.getcwd()
    os.chdir(options["base"])
    try:
        _coverage, _folder = _configured(options), options["data"]
        _coverage.start()
    except (ConfigError, CoverageException, ImportError) as error:
        _coverage = None
        raise UserError(f"coverage cannot start: {error}. Correct the project's coverage settings.") from None
    finally:
        os.chdir(here)
    _mark_unsaved()
    atexit.register(_finish)
    real_exit = os._exit

    def save_and_exit(status: int) -> NoReturn:
        try:
            _finish()
        finally:
            real_exit(status)

    os._exit = save_and_exit
    # A fork goes on measuring, and coverage gives it a data file of its own.
    after_fork(_after_fork)


def _configured(options: dict[str, Any]) -> Coverage:
    from coverage import Coverage

    cov = Coverage(
        data_file=os.path.join(options["data"], DATA),
        data_suffix=True,
        config_file=options["config"] or True,
        source=options["source"] or None,
        branch=options["branch"] or None,
    )

    def listed(option: str) -> list[str]:
        value: Any = cov.get_option(f"run:{option}")
        return list(value or [])

    cov.set_option("run:relative_files", False)
    cov.set_option("run:sigterm", False)
    cov.set_option("run:disable_warnings", listed("disable_warnings") + _WARNINGS)
    # We reach children ourselves, and a second measurement would pause the first.
    cov.set_option("run:concurrency", [name for name in listed("concurrency") if name != "multiprocessing"])
    if installed := options["installed"]:
        if listed("include") and not listed("source"):
            globs = [f"*/site-packages/{name}{rest}" for name in installed for rest in (".py", "/*")]
            cov.set_option("run:include", listed("include") + globs)
        else:
            cov.set_option("run:source", listed("source") or ([] if listed("source_pkgs") else ["."]))
            cov.set_option("run:source_pkgs", listed("source_pkgs") + installed)
    # The project may pin a version that lacks these two.
    if hasattr(cov.config, "patch"):
        cov.set_option("run:patch", [name for name in listed("patch") if name == "execv"])
    # sysmon costs next to nothing. Where it cannot serve, some releases of coverage refuse to start.
    serves = sys.version_info >= ((3, 14) if cov.get_option("run:branch") else (3, 12))
    libraries = set(listed("concurrency")) - {"thread"}
    needs_tracer = libraries or listed("plugins") or cov.get_option("run:dynamic_context")
    if getattr(cov.config, "core", "") is None and serves and not needs_tracer:
        cov.set_option("run:core", "sysmon")
    return cov


def _marker() -> str:
    return os.path.join(_folder, f"{UNSAVED}{os.getpid()}")


def _mark_unsaved() -> None:
    with contextlib.suppress(OSError), open(_marker(), "wb") as file:
        file.write(os.fsencode(" ".join(sys.orig_argv)))


def _after_fork() -> None:
    # The parent saves what ran before. Without it, there is less to write and to combine.
    collector: Any = _coverage and _coverage._collector
    for ran in collector.data.values() if collector else ():
        ran.clear()
    _mark_unsaved()
    _save_on_sigterm()


def _save_on_sigterm() -> None:
    """Servers and process pools are ended this way."""
    if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        with contextlib.suppress(ValueError):
            signal.signal(signal.SIGTERM, _on_sigterm)


def _on_sigterm(number: int, frame: object) -> None:
    if _saving:
        return  # The process is ending already.
    try:
        _finish()
    finally:
        signal.signal(number, signal.SIG_DFL)
        os.kill(os.getpid(), number)


def _finish() -> None:
    global _saving
    if _coverage is None or _saving:
        return
    _saving = True
    try:
        # Stopping fails if the project's own code has started another measurement.
        with contextlib.suppress(AssertionError):
            _coverage.stop()
        # This writes the data. save() would then read it all back, to name the file after its hash.
        _coverage.get_data()
        with contextlib.suppress(OSError):
            os.remove(_marker())
    finally:
        _saving = False
