"""The closing summary on the terminal."""

from collections import Counter
from collections.abc import Iterator

from nox_layers.durations import format_duration
from nox_layers.evidence.records import Record, Report
from nox_layers.evidence.verdict import fails
from nox_layers.terminal import paint

#: Of failures, slow tests and each kind of finding; the report has the rest.
_SHOWN = 5


def summarise(report: Report, report_file: str) -> str:
    unasked = [record for record in report.layers if record.status == "not-selected" and not record.reason]
    shown = [record for record in report.layers if record.status != "not-selected" or record.reason]
    name_width = max((len(record.name) for record in shown), default=0)
    status_width = max((len(record.status) for record in shown), default=0)
    lines = [""]
    for record in shown:
        colour = (
            "red" if fails(record) else "green" if record.status in ("passed", "unaffected") else "yellow"
        )
        status = paint(record.status.ljust(status_width), colour)
        lines.append(f"{record.name.ljust(name_width)}  {status}  {_headline(record)}".rstrip())
        lines += [f"    {line}" for line in _details(record)]
    if unasked:
        lines.append(f"not selected: {', '.join(record.name for record in unasked)}")
    verdict = paint(report.verdict.upper(), "green" if report.verdict == "passed" else "red")
    reasons = f": {'; '.join(report.reasons)}" if report.reasons else ""
    return "\n".join([*lines, f"{verdict}{reasons} ({report_file})"])


def describe_counts(record: Record) -> str:
    counts = record.counts
    named = {
        "passed": counts.passed,
        "failed": counts.failed,
        "skipped": counts.skipped,
        "not run": counts.not_run,
    }
    return ", ".join(f"{count} {name}" for name, count in named.items() if count)


def explanation(record: Record) -> str:
    return ": ".join(filter(None, [record.reason, record.remedy]))


def _headline(record: Record) -> str:
    if record.status in ("gated", "not-selected", "unaffected"):
        return explanation(record)
    return f"{describe_counts(record)} in {format_duration(record.seconds)}".strip()


def _details(record: Record) -> Iterator[str]:
    if record.status not in ("gated", "not-selected", "unaffected"):
        yield from explanation(record).splitlines()
    yield from (f"failed: {test.id}" for test in record.failures[:_SHOWN])
    if record.counts.failed > _SHOWN:
        yield f"and {record.counts.failed - _SHOWN} more failures"
    if record.over_budget and record.budget is not None:
        slowest = "; the slowest tests:" if record.slowest else ""
        yield paint(f"over its budget of {format_duration(record.budget)}{slowest}", "yellow")
        yield from (f"  {test.seconds:.2f}s {test.id}" for test in record.slowest[:_SHOWN])
    seen: Counter[str] = Counter()
    for finding in record.findings:
        if not finding.quiet:
            seen[finding.kind] += 1
            if seen[finding.kind] <= _SHOWN:
                test = f" ({finding.test})" if finding.test and finding.test not in finding.text else ""
                yield from f"{finding.kind}: {finding.text}{test}".splitlines()
    yield from (
        f"{kind}: and {count - _SHOWN} more in the report" for kind, count in seen.items() if count > _SHOWN
    )
