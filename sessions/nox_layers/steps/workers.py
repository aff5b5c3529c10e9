"""Runs a layer in parallel: its keys and arguments. ``steps.parallel`` does the work."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Literal

from nox_layers.config.model import Layer, Table
from nox_layers.durations import parse_duration
from nox_layers.errors import UserError
from nox_layers.steps import Proceed, Step

if TYPE_CHECKING:
    from argparse import ArgumentParser

    from nox_layers.evidence.records import Record
    from nox_layers.steps.launch import Launch

MOST_WORKERS = 1024
_LONGEST_TIMEOUT = 30 * 86400
_WORKERS = f'a whole number from 1 to {MOST_WORKERS}, or "auto"'


class WorkerKeys(Table, frozen=True):
    #: A number of processes, or "auto". Unset, parallelism has to earn trust.
    workers: int | str | None = None
    #: Start each worker as a new process, never as a fork.
    spawn: bool = False
    #: For each of a test's set-up, call and teardown.
    test_timeout: str | float | None = None

    def __post_init__(self) -> None:
        if self.workers is not None and _count(str(self.workers)) is None:
            raise ValueError(f"workers must be {_WORKERS}, not {self.workers!r}")
        if self.test_timeout is not None and not 0 < parse_duration(self.test_timeout) <= _LONGEST_TIMEOUT:
            raise ValueError("test-timeout must be above zero and at most 30d, as in '60s'")

    @property
    def count(self) -> int | Literal["auto"] | None:
        return _count(str(self.workers))


def _count(text: str) -> int | Literal["auto"] | None:
    text = text.strip().lower()
    if re.fullmatch("[0-9]{1,4}", text) and 1 <= int(text) <= MOST_WORKERS:
        return int(text)
    return "auto" if text == "auto" else None


def _workers(text: str) -> int | str:
    if count := _count(text):
        return count
    raise UserError(f"--workers takes {_WORKERS}, not {text!r}")


def _shard(text: str) -> str:
    found = re.fullmatch(" *([0-9]{1,6}) */ *([0-9]{1,6}) *", text)
    if found and 1 <= int(found[1]) <= int(found[2]):
        return f"{int(found[1])}/{int(found[2])}"
    raise UserError(f"--shard takes I/N with I from 1 to N, as in --shard 2/3, not {text!r}")


def _seed(text: str) -> int:
    if re.fullmatch(" *-?[0-9]{1,30} *", text):
        return int(text)
    raise UserError(f"--shuffle-seed takes a whole number, as in --shuffle-seed 42, not {text!r}")


class WorkersStep(Step):
    keys = WorkerKeys

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--workers", type=_workers, metavar="N", help="use N processes; 1 to debug")
        parser.add_argument("--spawn", action="store_true", help="start workers as new processes, not forks")
        parser.add_argument(
            "--shard", type=_shard, metavar="I/N", help="run the Ith of N parts of each layer"
        )
        parser.add_argument("--shuffle-seed", type=_seed, metavar="N", help="vary the order of files")

    def packages(self, layer: Layer) -> list[str]:
        return ["pytest-xdist"] if layer.runs_pytest else []

    def run(self, launch: Launch, proceed: Proceed) -> Record:
        if launch.command:
            return proceed(launch)
        from nox_layers.steps.parallel import run_in_parallel

        return run_in_parallel(launch, launch.layer.options(WorkerKeys), proceed)


STEP = WorkersStep()
