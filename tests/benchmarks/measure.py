"""Times whole commands in turn, so that a drifting machine treats them alike."""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import psutil

#: Downloads and generated projects stay here between runs.
WORK = Path(os.environ.get("NOX_LAYERS_BENCH_DIR") or Path(tempfile.gettempdir(), "nox-layers-bench"))
NOX = [sys.executable, "-m", "nox"]
NOXFILE = "import nox_layers\n\nnox_layers.register()\n"
_OUTER = ("NOX_LAYERS_STARTUP", "NOX_LAYERS_STRICT", "PYTHONDONTWRITEBYTECODE", "PYTHONPATH", "VIRTUAL_ENV")
ENV = {name: value for name, value in os.environ.items() if name not in _OUTER}


@dataclass
class Command:
    args: list
    cwd: Path
    env: dict = field(default_factory=dict)
    #: Called before each run, outside the timing.
    before: object = None
    #: The exit statuses that count as a proper run.
    codes: tuple = (0,)

    def run(self, watch=None):
        """Seconds and output. ``watch`` is called with the process until it ends."""
        if self.before:
            self.before()
        with tempfile.TemporaryFile() as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": subprocess.STDOUT}
            started = time.perf_counter()
            with subprocess.Popen(
                list(map(str, self.args)), cwd=self.cwd, env=ENV | self.env, **streams
            ) as process:
                while watch and process.poll() is None:
                    watch(process)
            seconds = time.perf_counter() - started
            log.seek(0)
            output = log.read().decode(errors="replace")
        if process.returncode not in self.codes:
            raise RuntimeError(f"{self.args} exited with {process.returncode}:\n{output[-3000:]}")
        return seconds, output


@dataclass
class Timing:
    #: The median.
    seconds: float
    #: Peak proportional memory of the process and its descendants, in MiB.
    memory: float | None = None


def peak_memory(command):
    """Run once more to sample memory, since sampling would slow a timed run."""
    peak = 0

    def sample(process):
        nonlocal peak
        total = 0
        with contextlib.suppress(psutil.Error):
            root = psutil.Process(process.pid)
            for each in [root, *root.children(recursive=True)]:
                with contextlib.suppress(psutil.Error):
                    info = each.memory_full_info()
                    total += getattr(info, "pss", info.uss)
        peak = max(peak, total)
        time.sleep(0.01)

    command.run(sample)
    return peak / 2**20


def compare(title, commands, *, rounds=5, memory=True, warm_up=1):
    """Time ``{name: Command}``, the first being ours, print each, and return ``{name: Timing}``."""
    samples = {name: [] for name in commands}
    for _ in range(warm_up + rounds):
        for name, command in commands.items():
            samples[name].append(command.run()[0])
    timings = {
        name: Timing(statistics.median(samples[name][warm_up:]), peak_memory(command) if memory else None)
        for name, command in commands.items()
    }
    ours = next(iter(timings.values()))
    print(f"{title} (median of {rounds})")
    for name, timing in timings.items():
        peak = f"{timing.memory:6.0f} MiB" if memory else ""
        ratio = "" if timing is ours else f"  {timing.seconds / ours.seconds:.2f} times our time"
        print(f"  {name:24}{timing.seconds:8.3f} s {peak}{ratio}", flush=True)
    return timings


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    return folder


def uv(*args, cwd=None):
    from uv import find_uv_bin

    return Command([find_uv_bin(), *args], cwd or Path.cwd()).run()[1]
