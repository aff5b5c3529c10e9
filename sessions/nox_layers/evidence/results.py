"""Reads what a pytest process wrote, and judges it. Green needs a result for every test and a clean end."""

import heapq
import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from nox_layers import protocol
from nox_layers.evidence.records import Counts, Finding, Record, Status, TestResult
from nox_layers.words import count

NO_TEST = "no test was found"
_SLOWEST = 10
#: report.json stays small; the results file has the rest.
_FAILURES_KEPT, _MESSAGE_KEPT = 200, 20_000
_INTERNAL_ERROR, _USAGE_ERROR, _NO_TESTS = 3, 4, 5


class Results(msgspec.Struct):
    versions: dict[str, str] = {}
    #: ``None`` if collection never ended.
    selected: list[str] | None = None
    #: By test id. A selected test with no result is here as ``not_run``.
    tests: dict[str, TestResult] = {}
    errors: list[TestResult] = []
    left: dict[str, int] = {}
    #: pytest's exit status, if it got as far as saying so.
    ended: int | None = None


def _entries(path: Path) -> Iterator[Any]:
    if path.is_file():
        with path.open("rb") as lines:
            for line in lines:
                try:
                    yield msgspec.json.decode(line)
                except ValueError:
                    # Text with lone surrogates, or a line that a crash cut short.
                    try:
                        yield json.loads(
                            json.dumps(json.loads(line), ensure_ascii=False).encode(errors="replace")
                        )
                    except ValueError:
                        continue


def read_results(folder: Path) -> Results:
    results = Results()
    for kind, *values in _entries(folder / protocol.RESULTS):
        if kind == "result":
            results.tests[values[0]] = TestResult(*values)
        elif kind == "start":
            results.versions |= values[0]
        elif kind == "selected":
            results.selected = values[0]
        elif kind == "left":
            results.left |= values[0]
        elif kind == "error":
            results.errors.append(TestResult(values[0], "failed", message=values[1]))
        elif kind == "end":
            results.ended = values[0]
    for test in results.selected or []:
        if test not in results.tests:
            results.tests[test] = TestResult(test, "not_run")
    return results


def read_findings(folder: Path) -> list[Finding]:
    files = sorted(folder.glob(protocol.FINDINGS.format("*")))
    unique = {json.dumps(entry): entry for file in files for entry in _entries(file)}
    return [Finding(**entry) for entry in unique.values()]


def judge(name: str, results: Results, exit_code: int) -> Record:
    tests = results.tests.values()
    outcomes = Counter(test.outcome for test in tests)
    failures = [*results.errors, *(test for test in tests if test.outcome == "failed")]
    counts = Counts(
        passed=outcomes["passed"] + outcomes["xpassed"],
        failed=len(failures),
        skipped=outcomes["skipped"] + outcomes["xfailed"],
        not_run=outcomes["not_run"],
    )
    status, reason, remedy = _status(results, counts, exit_code, ran=counts.passed + outcomes["xfailed"])
    counts.not_run += results.left.get(protocol.DROPPED, 0)
    slowest = heapq.nlargest(
        _SLOWEST, (test for test in tests if test.seconds), key=lambda test: test.seconds
    )
    return Record(
        name=name,
        status=status,
        reason=reason,
        remedy=remedy,
        counts=counts,
        versions=results.versions,
        failures=[
            msgspec.structs.replace(test, message=_cut(test.message)) for test in failures[:_FAILURES_KEPT]
        ],
        slowest=[msgspec.structs.replace(test, message="") for test in slowest],
        findings=[_explain(reason, count) for reason, count in results.left.items() if count],
    )


def _status(results: Results, counts: Counts, code: int, ran: int) -> tuple[Status, str | None, str | None]:
    above = "see pytest's output above"
    if code == _USAGE_ERROR and not results.tests:
        return "failed", "pytest refused its arguments, its settings or a conftest", above
    if code == _INTERNAL_ERROR and not results.versions:
        return "incomplete", "pytest or one of its plugins crashed while starting", above
    if results.ended is None:
        missing = next((test.id for test in results.tests.values() if test.outcome == "not_run"), None)
        where = f"; the first test with no result is {missing}" if missing else " before it reported"
        return "incomplete", f"pytest {describe_exit(code)}{where}", "look for a crash, or a call to os._exit"
    if code == _INTERNAL_ERROR:
        return "incomplete", "pytest or one of its plugins crashed", above
    if counts.failed:
        errors = f"{results.errors[0].id} could not be collected" if results.errors else None
        return (
            "failed",
            errors
            or (f"stopped early, with {count(counts.not_run, 'test')} left" if counts.not_run else None),
            None,
        )
    if counts.not_run:
        return (
            "incomplete",
            f"no result for {count(counts.not_run, 'test')}",
            "look for a call to pytest.exit, or an option that only lists tests",
        )
    if code != results.ended:
        return (
            "incomplete",
            f"pytest {describe_exit(code)} after its last test",
            "look at exit handlers and threads",
        )
    if code not in (0, _NO_TESTS):
        return (
            "failed" if code == 1 else "incomplete",
            f"no test failed, but pytest {describe_exit(code)}",
            above,
        )
    if ran:
        return "passed", None, None
    if counts.skipped:
        why = Counter(test.message for test in results.tests.values()).most_common(1)[0][0]
        return (
            "empty",
            f"every test was skipped ({why})",
            "provide what they ask for; a pytest option goes in the layer's args",
        )
    if results.left.get(protocol.DESELECTED) or results.left.get(protocol.DROPPED):
        return (
            "empty",
            "a filter or a conftest took out every test",
            "check -k, -m and addopts; the layer's args override addopts",
        )
    return "empty", NO_TEST, "check the layer's paths and marker"


def _explain(reason: str, number: int) -> Finding:
    tests = count(number, "test")
    if reason.startswith(protocol.LEFT_TO):
        layer = reason.removeprefix(protocol.LEFT_TO)
        return Finding("left", f"{tests} left to the {layer} layer: nox -s {layer}")
    texts = {
        protocol.DESELECTED: f"{tests} deselected by a filter or a plugin",
        protocol.DROPPED: f"{tests} dropped by a conftest; put the option that keeps them in args",
        protocol.UNCLAIMED: f"{tests} excluded, and in no other layer",
    }
    return Finding("left", texts.get(reason, f"{tests}: {reason}"), quiet=reason == protocol.DESELECTED)


def describe_exit(code: int) -> str:
    return f"was ended by signal {-code}" if code < 0 else f"exited with status {code}"


def _cut(message: str) -> str:
    if len(message) <= _MESSAGE_KEPT:
        return message
    half = _MESSAGE_KEPT // 2
    return f"{message[:half]}\n[cut here; {protocol.RESULTS} has all of it]\n{message[-half:]}"
