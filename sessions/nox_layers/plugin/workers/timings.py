"""How long tests took last time: a mean for each file's quick tests, and the slow ones by name."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from nox_layers.system.files import write_atomically

_VERSION = 1
_SLOW = 0.005
#: What pytest spends on a test outside its set-up, call and teardown.
_OVERHEAD = 0.0001
#: The guess for a test that has never run.
UNKNOWN = 0.02


class Timings:
    def __init__(self, path: str | None) -> None:
        self._path = path
        self._files: dict[str, tuple[float | None, dict[str, float]]] = {}
        #: How many workers the last whole run needed to spawn.
        self.spawned = 0
        try:
            stored = json.loads(Path(path).read_bytes()) if path else {}
            if stored["version"] == _VERSION:
                self.spawned = int(stored["spawned"])
                self._files = {file: (mean, dict(slow)) for file, (mean, slow) in stored["files"].items()}
        except (OSError, ValueError, LookupError, TypeError):
            pass  # Only a cache.

    def estimate(self, ids: Sequence[str]) -> list[float | None]:
        """Seconds for each test, or ``None`` where there is nothing to go by."""
        estimates = []
        for test in ids:
            file, _, name = test.partition("::")
            known = self._files.get(file)
            estimates.append(known[1].get(name, known[0]) if known else None)
        return estimates

    def save(self, measured: Mapping[str, float], *, whole: bool) -> None:
        """Add this run's durations. After a ``whole`` run, forget the tests that were not in it."""
        if not self._path or not measured:
            return
        by_file: dict[str, dict[str, float]] = defaultdict(dict)
        for test, seconds in measured.items():
            file, _, name = test.partition("::")
            by_file[file][name] = max(seconds, 0) + _OVERHEAD
        files = {} if whole else self._files
        for file, tests in by_file.items():
            mean, slow = files.get(file, (None, {}))
            slow = {name: seconds for name, seconds in slow.items() if name not in tests}
            slow |= {name: round(seconds, 4) for name, seconds in tests.items() if seconds >= _SLOW}
            quick = [seconds for seconds in tests.values() if seconds < _SLOW]
            files[file] = (round(sum(quick) / len(quick), 6) if quick else mean, slow)
        stored = {"version": _VERSION, "spawned": self.spawned, "files": files}
        write_atomically(Path(self._path), json.dumps(stored).encode())
