"""A run's folder under .nox/layers/runs: a folder and a record for each job, and the report made of them.

Under ``nox -j`` several processes share one run, so the files are the only state.
"""

import contextlib
import itertools
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import msgspec

from nox_layers import system
from nox_layers.evidence.records import Record, Report
from nox_layers.evidence.scrubbing import OUTPUT
from nox_layers.evidence.verdict import reasons_to_fail
from nox_layers.system.files import locked, write_atomically

REPORT, RECORD = "report.json", "record.json"
RUNS_KEPT = 20
#: Marks the folder as ours to prune. It is empty once the run has been closed.
_OWNER = "owner"
#: Locked for as long as the run's process lives. Unlike a process id, that cannot pass to another.
_LIVE = "owner.lock"


def encode(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=1) + b"\n"


class Run:
    def __init__(self, output: Path, name: str) -> None:
        self.output, self.name = output, name
        self.folder = output / "runs" / name
        self._git: subprocess.Popen[bytes] | None = None
        self._held = contextlib.ExitStack()

    @classmethod
    def begin(cls, root: Path, output: Path, scrub: Callable[[str], str]) -> "Run":
        started = time.time()
        moment = time.strftime("%Y%m%d-%H%M%S", time.gmtime(started))
        run = cls(output, f"{moment}-{int(started % 1 * 1000):03}{os.urandom(2).hex()}")
        # First, so that no earlier green outlives a run that cannot even start.
        (output / REPORT).unlink(missing_ok=True)
        run.folder.mkdir(parents=True)
        run._held.enter_context(locked(run.folder / _LIVE))
        (run.folder / _OWNER).write_text(str(os.getpid()))
        if not (ignore := output.parent / ".gitignore").exists():
            ignore.write_text("*\n")
        report = Report(
            verdict="failed",
            layers=[],
            folder=f"runs/{run.name}",
            command=["nox", *map(scrub, sys.argv[1:])],
            started=started,
            platform=system.DESCRIPTION,
        )
        write_atomically(run.folder / REPORT, encode(report))
        if shutil.which("git"):  # It answers while the tests run.
            command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch"]
            with (run.folder / "git-status").open("wb") as status:
                run._git = subprocess.Popen(command, cwd=root, stdout=status, stderr=subprocess.DEVNULL)
        return run

    def new_folder(self, name: str) -> Path:
        """A job that runs twice in one invocation keeps both records."""
        for attempt in itertools.count(1):
            folder = self.folder / (name if attempt == 1 else f"{name}-{attempt}")
            try:
                folder.mkdir()
            except FileExistsError:
                continue
            break
        return folder

    def save(self, folder: Path, record: Record) -> None:
        write_atomically(folder / RECORD, encode(record))

    def publish(self, layers: list[str], *, final: bool = False) -> Report:
        """Write report.json from the records so far. ``layers`` without one are listed as not selected."""
        with locked(self.folder / "lock"):
            report = msgspec.json.decode((self.folder / REPORT).read_bytes(), type=Report)
            records = [
                msgspec.json.decode(file.read_bytes(), type=Record)
                for file in self.folder.glob(f"*/{RECORD}")
            ]
            records.sort(key=lambda record: record.started)
            report.reasons = reasons_to_fail(records) or ([] if final else ["the run has not ended"])
            report.verdict = "failed" if report.reasons else "passed"
            seen = {record.layer for record in records}
            report.layers = records + [
                Record(name=n, layer=n, status="not-selected") for n in layers if n not in seen
            ]
            if final:
                report.revision, report.dirty = self._revision()
            data = encode(report)
            write_atomically(self.folder / REPORT, data)
            write_atomically(self.output / REPORT, data)
        return report

    def _revision(self) -> tuple[str | None, bool | None]:
        if self._git is None or self._git.wait():
            return None, None
        lines = (self.folder / "git-status").read_text(errors="replace").splitlines()
        revision = lines[0].removeprefix("# branch.oid ")
        return None if revision == "(initial)" else revision, any(not line.startswith("#") for line in lines)

    def end(self) -> None:
        self._held.close()
        with contextlib.suppress(OSError):  # `report` tells of it, before anything is published.
            tidy(self.output)


def tidy(output: Path) -> None:
    """Close the runs that have ended or were killed, and prune the oldest. Those that go on are spared."""
    owners, failure = sorted(output.glob(f"runs/*/{_OWNER}")), None
    for owner in owners:
        try:
            if owner.stat().st_size:
                with locked(owner.with_name(_LIVE), on_wait=_refuse_to_wait):
                    _close(owner.parent)
        except (BlockingIOError, FileNotFoundError):
            continue
        except OSError as error:
            failure = error
        if owner not in owners[-RUNS_KEPT:]:
            shutil.rmtree(owner.parent, ignore_errors=True)
    if failure:
        raise failure


def _refuse_to_wait() -> None:
    raise BlockingIOError


class _Ending(msgspec.Struct):
    #: A record gets it when its job's files have been scrubbed.
    folder: str | None = None


def _close(run: Path) -> None:
    """Delete what was never scrubbed. Only the job that wrote it knew its secrets."""
    for record in run.glob(f"*/{RECORD}"):
        with contextlib.suppress(msgspec.DecodeError):
            if msgspec.json.decode(record.read_bytes(), type=_Ending).folder:
                continue
        for path in record.parent.iterdir():
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            elif path.name not in (RECORD, OUTPUT):
                path.unlink()
    (run / "git-status").unlink(missing_ok=True)
    (run / _OWNER).write_text("")
