"""What every rendering of a report says in the same words."""

import re
import shlex
from collections.abc import Iterator
from datetime import datetime, timezone
from typing import Any, NamedTuple

import msgspec

from nox_layers.evidence.records import Finding, Record, Report, TestResult
from nox_layers.evidence.saved import SavedRun
from nox_layers.evidence.scrubbing import OUTPUT
from nox_layers.evidence.summary import explanation as explanation

#: Findings whose files can show what a browser was sent or typed.
UNSCRUBBED = ("trace", "video")
NOT_RUN = ("gated", "empty", "unaffected", "not-selected")

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff\ufffe\uffff]")


class Failure(NamedTuple):
    record: Record
    #: A test, or the layer itself when it went wrong outside any test.
    test: TestResult
    findings: list[Finding]


def plain(text: str) -> str:
    """Without colours, and with control characters spelt out: XML cannot hold them."""
    if text.isprintable():
        return text
    text = _ESCAPES.sub("", text).replace("\r\n", "\n")
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def cut(text: str, limit: int) -> str:
    """The start and the end of ``text``, which between them usually hold the cause."""
    if len(text) <= limit:
        return plain(text)
    left = f"\n[... {len(text) - limit:,} characters cut ...]\n"
    return plain(text[: limit * 2 // 3]) + left + plain(text[-(limit - limit * 2 // 3) :])


def failures(run: SavedRun) -> Iterator[Failure]:
    for record in run.report.layers:
        if record.status not in ("failed", "incomplete"):
            continue
        findings: dict[str | None, list[Finding]] = {}
        for finding in record.findings:
            findings.setdefault(finding.test, []).append(finding)
        tests = run.failures(record)
        yield from (Failure(record, test, findings.get(test.id, [])) for test in tests)
        if not tests or record.status == "incomplete":
            log = run.path(record, OUTPUT)
            output = log.read_text(encoding="utf-8", errors="replace") if log else ""
            message = "\n\n".join(filter(None, [explanation(record), output]))
            fatal = [finding for finding in record.findings if finding.fails or finding.test is None]
            yield Failure(record, TestResult(record.name, "failed", message=message), fatal)


def headline(message: str) -> str:
    """The line of a traceback that says what went wrong."""
    text = cut(message, 20_000)
    error = re.search(r"^E {2,}(\S.*)", text, re.MULTILINE)
    return (error[1] if error else text.strip().partition("\n")[0])[:200]


def totals(report: Report) -> dict[str, int]:
    """Tests by outcome, check layers aside."""
    counts = [msgspec.structs.asdict(record.counts) for record in report.layers if not record.is_check]
    return {name: sum(count[name] for count in counts) for name in ("passed", "failed", "skipped", "not_run")}


def revision(report: Report) -> str:
    if report.revision is None:
        return "no git revision"
    return f"{report.revision[:12]}, {'with uncommitted changes' if report.dirty else 'clean tree'}"


def moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).strftime("%Y-%m-%d %H:%M UTC")


def commands(report: Report) -> list[str]:
    """What was typed: this run's command, and those of the jobs that it merged."""
    typed = [*(run["command"] for run in report.details.get("merged", [])), report.command]
    return list(dict.fromkeys(shlex.join(command) for command in typed if command))


def versions(record: Record) -> str:
    return ", ".join(f"{name} {version}" for name, version in record.versions.items())


def slowest(report: Report, count: int = 10) -> list[tuple[Record, TestResult]]:
    tests = [(record, test) for record in report.layers for test in record.slowest]
    return sorted(tests, key=lambda pair: -pair[1].seconds)[:count]


def skips(run: SavedRun) -> list[tuple[Record, str, int]]:
    """How many tests of each layer were skipped for each reason; the commonest first."""
    found = []
    for record in run.report.layers:
        reasons: dict[str, int] = {}
        for test in run.tests(record) if record.counts.skipped else ():
            if test.outcome == "skipped":
                reasons[test.message] = reasons.get(test.message, 0) + 1
        found += [(record, cut(reason, 300) or "no reason given", count) for reason, count in reasons.items()]
    return sorted(found, key=lambda row: -row[2])


def coverage(report: Report) -> dict[str, Any] | None:
    measured = [record.details["coverage"] for record in report.layers if "coverage" in record.details]
    return measured[-1] if measured else None
