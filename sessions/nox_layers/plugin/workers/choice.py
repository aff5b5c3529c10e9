"""How many workers to use, and whether they may be forked."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pytest

from nox_layers import system
from nox_layers.plugin.workers import holdings, neighbours, reads
from nox_layers.plugin.workers.options import Options
from nox_layers.plugin.workers.timings import UNKNOWN
from nox_layers.plugin.workers.units import Units
from nox_layers.system.sizing import own_memory

#: Seconds of tests that pay for one forked worker.
_WORTH_A_FORK = 0.05
#: Options, by their ``dest``, that need the terminal or one order.
_NEEDS_ONE_PROCESS = {
    "usepdb": "--pdb",
    "trace": "--trace",
    "stepwise": "--stepwise",
    "setupshow": "--setup-show",
    "log_cli_level": "--log-cli-level",
}
_STARTS = ("pytest_configure", "pytest_sessionstart")
_ENDS = ("pytest_sessionfinish", "pytest_unconfigure")
_NEEDS_EXECNET = ("pytest_xdist_make_scheduler", "pytest_xdist_newgateway", "pytest_xdist_getremotemodule")


@dataclass
class Own:
    """What the project asked of xdist."""

    count: int | None = None
    dist: str = "no"
    #: Its ``--tx`` workers, unless they are all plain local ones.
    specs: list[str] = field(default_factory=list)

    @classmethod
    def take(cls, config: pytest.Config) -> Own:
        """Leave xdist nothing to start before we have collected."""
        option = config.option
        if not hasattr(option, "tx"):
            return cls()
        own = cls(option.numprocesses and len(option.tx), option.dist)
        if option.tx and not own.count:
            own.specs = option.tx
        option.tx, option.dist = [], "no"
        return own


def given(options: Options, own: Own) -> int | None:
    return next((count for count in (options.asked, own.count, options.count) if count is not None), None)


def choose(
    config: pytest.Config, options: Options, own: Own, units: Units, estimates: Sequence[float | None]
) -> tuple[str, int, str | None]:
    """The mode, the number of workers, and why they are not forked."""
    if reason := _one_process_because(config, options, own):
        return "one", 1, reason
    if own.specs:
        return "spawn", 0, "--tx was given"
    number = given(options, own)
    count, reason = size(options, units, estimates, spawn=False) if number is None else (number, None)
    count = min(count, options.limit or count)
    obstacle = _spawn_because(config, options, own) if count > 1 else None
    if obstacle and number is None:
        worthwhile, reason = size(options, units, estimates, spawn=True)
        count = min(count, worthwhile)
    return ("one", 1, reason) if count < 2 else ("spawn" if obstacle else "fork", count, obstacle)


def expected(config: pytest.Config, options: Options, own: Own, last_time: int) -> int:
    """How many workers to spawn before collection has shown that they are needed."""
    if not last_time or not options.whole or own.specs or config.option.collectonly:
        return 0
    count = given(options, own)
    if count is None:
        count = min(last_time, options.cpus)
    count = min(count, options.limit or count)
    return count if count > 1 and not _one_process_because(config, options, own) else 0


def _one_process_because(config: pytest.Config, options: Options, own: Own) -> str | None:
    for dest, flag in _NEEDS_ONE_PROCESS.items():
        if config.getoption(dest, None):
            return f"{flag} was given"
    if config.getoption("capture", None) == "no" and not own.count and not own.specs:
        return "-s was given"
    if not hasattr(config.option, "tx"):
        return "pytest-xdist is not loaded"
    for found in config.hook.pytest_runtestloop.get_hookimpls():
        is_wrapper = found.hookwrapper or getattr(found, "wrapper", False)
        if not is_wrapper and _package(found) not in ("_pytest", "nox_layers"):
            return f"{_place(found)} runs the tests in a loop of its own"
    return options.held_back if given(options, own) is None and not own.specs else None


def size(
    options: Options, units: Units, estimates: Sequence[float | None], *, spawn: bool
) -> tuple[int, str]:
    """The number of workers that is worth having, and what limits it."""
    seconds = sum(estimates[test] or UNKNOWN for unit in units.parallel for test in unit)
    # A spawned worker repeats all that this process has done so far.
    worth = time.process_time() if spawn and None not in estimates else _WORTH_A_FORK
    pieces = len(units.parallel)
    if pieces < options.cpus:
        pieces += sum(len(units.cuts(unit)) for unit in units.parallel)
    limits = {
        "there is too little to share out": min(int(seconds / worth), pieces),
        "there is only one CPU to use": options.cpus,
    }
    if options.free_memory is not None:
        limits["there is too little free memory"] = options.free_memory // (own_memory() + options.memory)
    reason = min(limits, key=limits.__getitem__)
    return max(1, limits[reason]), reason


def _spawn_because(config: pytest.Config, options: Options, own: Own) -> str | None:
    import xdist

    if own.dist == "each":
        return "--dist each was given"
    if not system.FORKS_SAFELY:
        return "forking is safe only on Linux"
    if not xdist.__version__.startswith("3."):
        return f"forking is untested with pytest-xdist {xdist.__version__}"
    return (
        options.spawn
        or reads.watch.found
        or _hooks_obstacle(config)
        or holdings.obstacle(*neighbours.harmless_holdings(config))
    )


def _hooks_obstacle(config: pytest.Config) -> str | None:
    for name in _NEEDS_EXECNET:
        for found in getattr(config.hook, name).get_hookimpls():
            if _package(found) not in ("xdist", "nox_layers"):
                return f"{_place(found)} has a {name} hook"
    # Forks would each take down what was set up only once.
    hooks: dict[str, list[str]] = defaultdict(list)
    for names in (_STARTS, _ENDS):
        impls = {
            _place(found): (name, found)
            for name in names
            for found in getattr(config.hook, name).get_hookimpls()
        }
        for place, (name, found) in impls.items():
            if reads.watch.is_project(_package(found), _file(found)):
                hooks[place].append(name)
    for place, found_names in hooks.items():
        if len(found_names) == 2:
            return f"{place} pairs {' with '.join(found_names)}, which each worker must run for itself"
    return None


def _package(hook: Any) -> str:
    return str(hook.function.__module__).partition(".")[0]


def _file(hook: Any) -> str:
    return getattr(getattr(hook.function, "__code__", None), "co_filename", hook.plugin_name)  # type: ignore[no-any-return]


def _place(hook: Any) -> str:
    return reads.watch.short(_file(hook))
