"""When each layer and each of its workers was busy, as shares of the whole run."""

from typing import NamedTuple

from nox_layers.evidence import wording
from nox_layers.evidence.records import Record, TestResult
from nox_layers.evidence.saved import SavedRun

#: Tests that are narrower than this share of the run are drawn together.
_NARROW = 1 / 250


class Bar(NamedTuple):
    #: In percent.
    left: float
    width: float
    outcome: str
    title: str


class Lane(NamedTuple):
    label: str
    is_worker: bool
    bars: list[Bar]


def timeline(run: SavedRun) -> tuple[float, list[Lane]]:
    """The length of the run in seconds, and its lanes."""
    records = [
        record for record in run.report.layers if record.started and record.status not in wording.NOT_RUN
    ]
    if not records:
        return 0, []
    start = min(record.started for record in records)
    span = max(max(record.started + record.seconds for record in records) - start, 0.001)

    def bar(begin: float, end: float, outcome: str, title: str) -> Bar:
        # A test that moves the clock must not push its bar off the page.
        left, right = (min(max((moment - start) / span * 100, 0), 100) for moment in (begin, end))
        return Bar(round(left, 3), round(right - left, 3), outcome, f"{title} ({end - begin:.2f}s)")

    lanes = []
    for record in sorted(records, key=lambda record: record.started):
        whole = bar(record.started, record.started + record.seconds, record.status, record.status)
        lanes.append(Lane(record.name, False, [whole]))
        for worker, tests in _by_worker(run, record):
            bars = [
                bar(group[0].started, group[-1].started + group[-1].seconds, *_describe(group))
                for group in _grouped(tests, span * _NARROW)
            ]
            lanes.append(Lane(worker or "main", True, bars))
    return span, lanes


def _by_worker(run: SavedRun, record: Record) -> list[tuple[str, list[TestResult]]]:
    workers: dict[str, list[TestResult]] = {}
    for test in sorted(run.tests(record), key=lambda test: test.started):
        if test.started:
            workers.setdefault(test.worker, []).append(test)
    return sorted(workers.items(), key=lambda item: (len(item[0]), item[0]))


def _grouped(tests: list[TestResult], narrow: float) -> list[list[TestResult]]:
    groups: list[list[TestResult]] = []
    for test in tests:
        if groups and test.started + test.seconds - groups[-1][0].started < narrow:
            groups[-1].append(test)
        else:
            groups.append([test])
    return groups


def _describe(group: list[TestResult]) -> tuple[str, str]:
    failed = [test for test in group if test.outcome == "failed"]
    first = (failed or group)[0]
    return "failed" if failed else "passed", first.id[:200] + (
        f" and {len(group) - 1:,} more" if group[1:] else ""
    )
