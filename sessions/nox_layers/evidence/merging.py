"""Joins the runs of several CI jobs into one, and finds what keeps them from being the whole."""

import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from nox_layers import system
from nox_layers.errors import UserError
from nox_layers.evidence.matrix import CiJob, label
from nox_layers.evidence.records import Record
from nox_layers.evidence.results import Results, read_results
from nox_layers.evidence.runs import RECORD, REPORT, Run
from nox_layers.evidence.saved import SavedRun
from nox_layers.evidence.secrets import HIDDEN
from nox_layers.evidence.verdict import fails
from nox_layers.plan.model import file_name
from nox_layers.words import some


class _Shard(msgspec.Struct, frozen=True):
    index: int = 1
    count: int = 1
    #: The number and a hash of the tests of all the shards together.
    total: int | None = None
    digest: str = ""

    def __str__(self) -> str:
        return f"{self.index}/{self.count}" if self.count > 1 else ""


class _Piece(NamedTuple):
    """One CI job's record of one layer."""

    run: SavedRun
    record: Record
    platform: str
    shard: _Shard

    @property
    def name(self) -> str:
        return label(self.record.name, self.platform, str(self.shard))


def find_reports(path: Path) -> list[Path]:
    """``path`` is a report.json, a copy of .nox/layers, a checkout, or a folder of those."""
    if path.is_file():
        return [path]
    for folders in ([path], sorted(path.glob("*/"))):
        files = [folder / place / REPORT for folder in folders for place in (".", ".nox/layers", "layers")]
        if found := [file for file in files if file.is_file()]:
            return found
    return []


class Merge:
    def __init__(self, paths: Iterable[Path]) -> None:
        self.runs: list[SavedRun] = []
        self._pieces: list[_Piece] = []
        self._faults: list[Record] = []
        files: dict[Path, Path] = {}
        for path in paths:
            if not (found := find_reports(path)):
                self._fault("input", f"{path} has no {REPORT}", "pass a job's copy of .nox/layers")
            files |= {file.resolve(): file for file in found}
        for file in files.values():
            try:
                self._add(SavedRun.load(file))
            except msgspec.ValidationError as error:
                self._fault("input", f"{file} has a damaged record of a shard ({error})", "run its job again")
            except UserError as error:
                self._fault("input", str(error))

    def _add(self, run: SavedRun) -> None:
        report = run.report
        if "merged" in report.details:
            raise UserError(f"{run.output / REPORT} is itself a merge: pass the jobs' own results")
        platform = system.NAMES.get(report.platform.partition(" ")[0], "linux")
        self._pieces += [
            _Piece(run, record, platform, msgspec.convert(record.details.get("shard", {}), _Shard))
            for record in report.layers
            # Coverage is of one job alone; the caller combines it anew.
            if record.status != "not-selected" and (fails(record) or "coverage" not in record.details)
        ]
        self.runs.append(run)
        explained = any(map(fails, report.layers))
        if report.verdict == "failed" and (not explained or "the run has not ended" in report.reasons):
            self._fault("input", f"the run in {run.output} failed: {'; '.join(report.reasons)}")

    def _fault(self, name: str, reason: str, remedy: str | None = None, layer: str = "") -> None:
        self._faults.append(Record(name=name, layer=layer, status="incomplete", reason=reason, remedy=remedy))

    def save(self, into: Run, expected: Iterable[CiJob]) -> list[Record]:
        """Copy every record and its evidence, and add a record for each fault."""
        jobs: dict[tuple[str, str], list[_Piece]] = {}
        for piece in self._pieces:
            jobs.setdefault((piece.record.name, piece.platform), []).append(piece)
        self._check_revisions()
        for job in expected:
            if (job.record, job.platform) not in jobs:
                self._fault(
                    job.name, "the job's results are missing", "see its log, and run it again", job.layer
                )
        for (name, platform), pieces in jobs.items():
            for reason, remedy in _faults_of_job(pieces):
                self._fault(label(name, platform, None), reason, remedy, pieces[0].record.layer)
        records = [*(_copy(piece, into) for piece in self._pieces), *self._faults]
        for fault in self._faults:
            into.save(into.new_folder(file_name(fault.name)), fault)
        return records

    def _check_revisions(self) -> None:
        by_revision = {run.report.revision: run.output for run in self.runs}
        if len(by_revision) > 1:
            listed = ", ".join(f"{(revision or 'none')[:12]} in {at}" for revision, at in by_revision.items())
            self._fault(
                "revision", f"the jobs ran on mixed revisions: {listed}", "run them all on one commit"
            )


def _faults_of_job(pieces: list[_Piece]) -> Iterator[tuple[str, str]]:
    """Each test of a job must have run exactly once, whether or not it was in shards."""
    ran: Counter[str] = Counter()
    for piece in pieces:
        counts = piece.record.counts
        if piece.record.versions.get("pytest") and piece.record.status != "incomplete":
            results = _results(piece)
            if (
                results is None
                or results.ended is None
                or len(results.tests) < counts.passed + counts.skipped
            ):
                where = f"the results of {piece.name} in {piece.run.output}"
                yield f"{where} are missing or truncated", "keep all of .nox/layers/runs with report.json"
                return
            ran.update(results.tests.keys())

    shards = [piece.shard for piece in pieces]
    # Ids that differed only in a secret look alike; the total still counts them.
    if twice := [test for test, times in ran.items() if times > 1 and HIDDEN not in test]:
        yield f"{some(twice, 3)} ran twice", "pass each job's results once"
    elif filtered := [piece.name for piece in pieces if piece.record.narrowed]:
        yield (
            f"{some(filtered, 3)} ran under a filter, so tests may be left out",
            "run it with no -k, -m or path, or move the filter to the layer's args",
        )
    elif len({shard.count for shard in shards}) > 1:
        yield (
            f"its shards do not fit: {', '.join(str(shard) or 'whole' for shard in shards)}",
            "split it one way",
        )
    elif len({shard.index for shard in shards}) < len(shards):
        yield "it ran twice", "pass each job's results once"
    elif absent := sorted({*range(1, min(shards[0].count, 1000) + 1)} - {shard.index for shard in shards}):
        missing = ", ".join(f"{index}/{shards[0].count}" for index in absent)
        yield f"the results of shard {missing} are missing", "see that job's log, and run it again"
    elif len({(shard.total, shard.digest) for shard in shards}) > 1:
        yield "its shards collected different tests", "give the tests ids that are the same in every process"
    elif shards[0].total not in (None, ran.total()):
        yield f"its shards ran {ran.total()} of {shards[0].total} tests", "run each shard whole"
    elif shards[0].total and all(piece.record.status == "empty" for piece in pieces):
        yield "every test of every shard was skipped", "provide what they ask for"


def _results(piece: _Piece) -> Results | None:
    try:
        return read_results(folder) if (folder := piece.run.path(piece.record)) else None
    except (TypeError, ValueError, LookupError):
        return None


def _copy(piece: _Piece, into: Run) -> Record:
    folder = into.new_folder(file_name(piece.name))
    # A job's second process has a folder inside the job's own.
    own, slash, inner = (piece.record.folder or "").partition("/")
    source = piece.run.path(msgspec.structs.replace(piece.record, folder=own or None))
    if source:
        # Evidence from elsewhere must not bring our own files in through a link.
        def links(parent: str, names: list[str]) -> list[str]:
            return [name for name in names if name == RECORD or Path(parent, name).is_symlink()]

        shutil.copytree(source, folder, ignore=links, dirs_exist_ok=True)
    details = piece.record.details | {"platform": piece.run.report.platform}
    record = msgspec.structs.replace(
        piece.record, name=piece.name, folder=source and folder.name + slash + inner, details=details
    )
    into.save(folder, record)
    return record
