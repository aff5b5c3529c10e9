"""The contents of report.json. Users keep these files: add fields with defaults, and rename none."""

from typing import Annotated, Any, Literal

import msgspec

FORMAT_VERSION = 1

Status = Literal[
    "passed", "failed", "passed-serially", "incomplete", "unaffected", "gated", "empty", "not-selected"
]
Outcome = Literal["passed", "failed", "skipped", "xfailed", "xpassed", "not_run"]
#: Seconds since the epoch, up to a year that every platform can name.
Moment = Annotated[float, msgspec.Meta(ge=0, le=3e10)]


class Counts(msgspec.Struct):
    passed: int = 0
    failed: int = 0
    skipped: int = 0
    not_run: int = 0


class TestResult(msgspec.Struct, gc=False):
    id: str
    outcome: Outcome
    #: Seconds since the epoch.
    started: float = 0
    seconds: float = 0
    worker: str = ""
    #: A failure's traceback and output, or the reason for a skip.
    message: str = ""


class Finding(msgspec.Struct, omit_defaults=True):
    """Something that the reader of a report should know, beyond the counts."""

    #: A word or two to group by, such as "network" or "screenshot".
    kind: str
    text: str
    test: str | None = None
    #: A file of evidence, from the record's folder.
    path: str | None = None
    #: Only in the report, not in the closing summary.
    quiet: bool = False
    #: Turns a layer that would have passed into one that failed.
    fails: bool = False


class Record(msgspec.Struct, kw_only=True):
    """What came of one job."""

    name: str
    status: Status
    reason: str | None = None
    remedy: str | None = None
    counts: Counts = msgspec.field(default_factory=Counts)
    layer: str = ""
    is_check: bool = False
    named: bool = False
    optional: bool = False
    strict: bool = False
    #: It is empty because of the user's own filter, such as ``-k``.
    filtered: bool = False
    #: Its pytest was given a filter or a path on the command line.
    narrowed: bool = False
    started: Moment = 0
    seconds: float = 0
    #: The part of ``seconds`` that the test process took, which is what a budget is for.
    test_seconds: float = 0
    budget: float | None = None
    commands: list[list[str]] = []
    #: Of Python, pytest and services, as the test process saw them.
    versions: dict[str, str] = {}
    #: Holds every test's result and the evidence; from the run's folder.
    folder: str | None = None
    failures: list[TestResult] = []
    slowest: list[TestResult] = []
    findings: list[Finding] = []
    #: Facts that a step or kind adds under its own name.
    details: dict[str, Any] = {}

    @property
    def over_budget(self) -> bool:
        return self.budget is not None and self.test_seconds > self.budget


class Report(msgspec.Struct, kw_only=True):
    version: int = FORMAT_VERSION
    verdict: Literal["passed", "failed"]
    #: Why the verdict is ``failed``.
    reasons: list[str] = []
    layers: list[Record]
    #: The run's folder, from .nox/layers.
    folder: str = ""
    command: list[str] = []
    started: Moment = 0
    platform: str = ""
    revision: str | None = None
    dirty: bool | None = None
    #: Facts about the whole run that a session adds under its own name.
    details: dict[str, Any] = {}
