"""Ends runs at seeded random moments, damages their caches, fills their disk and starts several at once.

There must be no false green, no process left and no file of the user's changed, and the next run must work.
It needs Linux. A full disk, and a read-only cache under root, need the right to mount.
"""

import argparse
import contextlib
import ctypes
import json
import os
import random
import re
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import psutil
from chaos_projects import CASES, CHECK, PRICE

from harness import Project
from nox_layers.services.scratch import VARIABLE
from nox_layers.system.folders import remove
from nox_layers.tree import hash_file, list_files
from wheels import make_wheel

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGKILL)
DAMAGES = {
    "emptied": lambda data: b"",
    "cut short": lambda data: data[: len(data) // 2],
    "overwritten": lambda data: random.Random(0).randbytes(len(data)),
    "another program's": lambda data: b'{"version": 1, "files": [1], "key": null}',
}
_PR_SET_CHILD_SUBREAPER = 36
#: For watchdogs to end what a killed run started.
_SETTLING_SECONDS = 30


class Trials:
    """One case's project, in a folder with a space and an accent that is reached through a link."""

    def __init__(self, name, folder, seed):
        self.name, self.case, self.random = name, CASES[name], random.Random(f"{seed} {name}")
        (folder / "Zoë's café").mkdir()
        (folder / "link").symlink_to("Zoë's café")
        self.project = Project(folder / "link" / "the shop")
        self.root, self.log, self.scratch = self.project.root, folder / "output.txt", folder / "scratch"
        self.project.env |= {VARIABLE: str(self.scratch), "PWD": str(self.root)}
        common = {
            "pyproject.toml": self.case.tables,
            "check.py": CHECK,
            "shop/__init__.py": "",
            "à lire.txt": "x",
        }
        self.project.write(common | self.case.files).git("init", "-q")
        self.edition, self.hits, self.faults, self.seconds = 0, 0, [], {}

    def edit(self, wrong=None):
        """Change what every test uses, and perhaps break it."""
        self.edition += 1
        self.wrong = self.random.random() < 0.5 if wrong is None else wrong
        # Python trusts a .pyc whose source has the same size and second.
        text = PRICE.format(value=4 if self.wrong else 3, edition=self.edition) + "#" * self.edition
        self.project.write({"shop/price.py": text})
        if self.case.installs:
            make_wheel(self.root / "wheels", "tiny", self.edition)
        self.files = self._files()

    def _files(self):
        return {name: hash_file(self.root / name) for name in list_files(self.root)}

    def start(self):
        self.started = time.time()
        with self.log.open("ab") as log:
            log.truncate(0)
            return self.project.start(
                *self.case.args, venv=self.case.installs, stdout=log, stderr=log, start_new_session=True
            )

    def check(self, what, processes, *, works, cause=""):
        """Wait for the runs, and judge them. One that ``works`` gives the right verdict; another may name a ``cause``."""
        codes = []
        for process in processes:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(180)
            codes.append(process.returncode)
        self.took = time.time() - self.started
        problems = [f"left {command}" for command in _end_descendants()]
        report, output = self._report(), self.log.read_text(errors="replace")
        statuses = {layer["status"] for layer in report.get("layers", [])} - {"not-selected"}
        if self.wrong and (0 in codes or report.get("verdict") == "passed"):
            problems.append("a false green")
        if works and self.wrong and (set(codes) != {1} or "assert" not in output or "incomplete" in statuses):
            problems.append(f"did not reach the failing test: {codes} {statuses}")
        if works and not self.wrong and (any(codes) or report.get("verdict") != "passed"):
            problems.append(f"did not pass: {codes} {statuses}")
        if "raised exception" in output or ("INTERNALERROR" in output and not cause):
            problems.append("a traceback")
        if any(codes) and not self.wrong and not re.search(cause, output):
            problems.append("did not name the cause")
        if changed := set(self.files.items()) ^ set(self._files().items()):
            problems.append(f"changed {sorted(dict(changed))}")
        if works and (left := [path.name for path in self.scratch.glob("*/*")]):
            problems.append(f"left the scratch folders {left}")
        if problems:
            self.faults.append(f"{self.name}, {what}: {'; '.join(problems)}")
            print(f"FAULT {self.faults[-1]}\n{output[-2500:]}", flush=True)

    def _report(self):
        """Empty unless this run wrote it."""
        with contextlib.suppress(FileNotFoundError):
            report = json.loads((self.root / ".nox/layers/report.json").read_bytes())
            if report["started"] >= self.started:
                return report
        return {}

    def run(self, what):
        self.check(what, [self.start()], works=True)

    def signals(self, count):
        for cold in (True, False):
            self.edit(wrong=False)
            self.run("undisturbed")
            self.seconds[cold] = self.took
        for number in range(count):
            sent, share, cold = self.random.choice(SIGNALS), self.random.random(), self.random.random() < 0.3
            if cold:
                remove(self.root / ".nox")
            self.edit()
            process = self.start()
            try:
                process.wait(share * self.seconds[cold])
                self.seconds[cold] = time.time() - self.started
            except subprocess.TimeoutExpired:
                # A terminal sends Ctrl-C to the whole group.
                (os.killpg if sent == signal.SIGINT else os.kill)(process.pid, sent)
                self.hits += 1
            what = f"trial {number}, {sent.name} at {share:.0%} of a {'cold' if cold else 'warm'} run"
            self.check(what, [process], works=False)
            self.run(f"the run after {what}")

    def damage(self):
        self.edit(wrong=False)
        self.run("undisturbed")
        for name, damage in DAMAGES.items():
            output = self.root / ".nox"
            files = [*output.glob("layers/**/*"), *output.glob("*/nox-layers.json")]
            for file in sorted(files):
                if file.is_file() and self.random.random() < 0.6:
                    file.write_bytes(damage(file.read_bytes()))
            self.edit()
            self.run(f"with caches {name}")

    def read_only(self):
        self.edit(wrong=False)
        self.run("undisturbed")
        output = self.root / ".nox"
        for folder in [output, output / "layers/cache", *sorted(output.glob("layers/cache/*/"))]:
            what = f"with {folder.relative_to(self.root)} read-only"
            self.edit()
            with _read_only(folder):
                self.check(what, [self.start()], works=False, cause="Read-only|Permission denied")
            self.run(f"the run after one {what}")

    def full_disk(self):
        for folder in (self.root / ".nox", self.scratch):
            remove(folder)
            folder.mkdir()
            with _mounted(folder, "-t", "tmpfs", "-o", "size=1g", "tmpfs"):
                for room in (0, *(round(4 * 2 ** self.random.uniform(0, top)) for top in (3, 5, 14))):
                    what = f"with {room} KiB left in {folder.name}"
                    self.edit()
                    disk = os.statvfs(folder)
                    used = (disk.f_blocks - disk.f_bfree) * disk.f_frsize
                    _mount("-o", f"remount,size={max(1, used + room * 1024)}", folder)
                    self.check(what, [self.start()], works=False, cause="No space|disk")
                    _mount("-o", "remount,size=1g", folder)
                    self.run(f"the run after one {what}")

    def crowd(self):
        for wrong in (False, True):
            self.edit(wrong)
            started, processes = time.time(), [self.start() for _ in range(3)]
            self.started = started
            self.check("three runs at once", processes, works=True)


HARDSHIPS = ("damage", "read_only", "full_disk", "crowd")


def _end_descendants():
    """The commands of those that do not end by themselves. As their reaper, we inherit every orphan."""
    deadline = time.monotonic() + _SETTLING_SECONDS
    while (left := psutil.Process().children(recursive=True)) and time.monotonic() < deadline:
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        time.sleep(0.02)
    commands = []
    for process in left:
        with contextlib.suppress(psutil.NoSuchProcess):
            commands.append(process.cmdline())
            process.kill()
    return commands


def _mount(*args):
    subprocess.run(["mount", *args], check=True)


@contextlib.contextmanager
def _mounted(folder, *how):
    _mount(*how, folder)
    try:
        yield
    finally:
        subprocess.run(["umount", folder], check=True)


@contextlib.contextmanager
def _read_only(folder):
    if os.geteuid() == 0:  # Modes do not hold for root.
        with _mounted(folder, "-o", "bind,ro", folder):
            yield
    else:
        subprocess.run(["chmod", "-R", "u-w", folder], check=True)
        yield
        subprocess.run(["chmod", "-R", "u+w", folder], check=True)


def try_case(name, count, hardships, seed):
    """The faults. It has a process to itself, so that every descendant is this case's."""
    assert ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    # A job in the background inherits a Ctrl-C that is ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # Short, for sockets.
        os.chmod(folder, 0o755)
        trials = Trials(name, Path(folder), seed)
        if count:
            trials.signals(count)
        for hardship in hardships:
            getattr(trials, hardship)()
    print(f"{name}: {trials.hits} of {count} signals landed; {len(trials.faults)} faults", flush=True)
    return trials.faults


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--signals", type=int, default=200, help="how many, over all the cases")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--hardships", nargs="*", choices=HARDSHIPS, default=["damage", "crowd"])
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    if sys.platform != "linux":
        return print("chaos needs Linux")
    counts = [len(range(index, options.signals, len(options.cases))) for index in range(len(options.cases))]
    with ProcessPoolExecutor(options.jobs) as pool:
        jobs = [
            pool.submit(try_case, name, count, options.hardships, options.seed)
            for name, count in zip(options.cases, counts, strict=True)
        ]
        faults = [fault for job in jobs for fault in job.result()]
    print(*faults, f"{len(faults)} faults, with seed {options.seed}", sep="\n")
    return bool(faults)
