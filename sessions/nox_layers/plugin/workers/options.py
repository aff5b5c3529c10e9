"""What the workers step and the workers plugin tell each other. Standard library only."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

PLUGIN = "nox_layers.plugin.workers"
ASKED_ONCE = "--spawn was given"
_FACTS = "workers.json"


@dataclass
class Options:
    """Other steps may set the first five, in ``launch.plugins[PLUGIN]``."""

    #: As if the layer's ``workers`` were this number.
    count: int | None = None
    #: Never more workers than this, whoever asks.
    limit: int | None = None
    #: Bytes that each worker needs beyond its own Python process.
    memory: int = 0
    #: Why workers must not be forked.
    spawn: str | None = None
    #: Nothing narrows the layer. Only such a run earns trust.
    whole: bool = True

    #: ``--workers``, which beats the project's own ``-n``.
    asked: int | None = None
    #: Why there is one process unless a number is given.
    held_back: str | None = None
    cpus: int = 1
    free_memory: int | None = None
    #: The only files that may be split between workers; ``None`` for any that look safe.
    splittable: list[str] | None = None
    shard: list[int] | None = None
    shuffle_seed: int | None = None
    test_timeout: float | None = None
    #: The file of recorded durations.
    timings: str | None = None
    #: For a second run: what ``--lf`` saw in the first.
    last_failed: dict[str, bool] | None = None


@dataclass
class Facts:
    """How the tests were run. Saved before they start, so that a crash does not lose it."""

    #: "one", "fork" or "spawn".
    mode: str = "one"
    count: int = 1
    #: Why not "fork".
    reason: str | None = None
    #: The number was given, by us or by the project's own ``-n``.
    given: bool = False
    #: The tests were all of the layer's.
    whole: bool = True
    #: Worker N seeds the global random generators with this plus N.
    random_seed: int | None = None
    #: Files whose tests ran in more than one worker.
    split: list[str] = field(default_factory=list)
    shard: dict[str, Any] | None = None
    last_failed: dict[str, bool] | None = None

    def write(self, folder: str) -> None:
        Path(folder, _FACTS).write_text(json.dumps(vars(self)), encoding="utf-8")

    @classmethod
    def read(cls, folder: Path) -> Facts | None:
        try:
            return cls(**json.loads((folder / _FACTS).read_bytes()))
        except (OSError, ValueError):
            return None


def output_file(folder: str | Path, process_name: str) -> Path:
    """Takes what a process writes past pytest's capture, such as its stack when it is stopped."""
    return Path(folder, f"output-{process_name}.txt")
