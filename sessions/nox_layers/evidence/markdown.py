"""The report as Markdown, for a pull request or a CI job's summary."""

import re
import shlex
from collections.abc import Iterable, Iterator

from nox_layers.durations import format_duration
from nox_layers.evidence import wording
from nox_layers.evidence.records import Record
from nox_layers.evidence.saved import SavedRun

#: GitHub refuses a comment of more than 65,536 characters.
_LIMIT = 60_000
_FAILURES, _OUTPUT, _ROWS = 10, 2_500, 20
_MARKS = {"passed": "✅", "passed-serially": "⚠️", "failed": "❌", "incomplete": "❌"}


def render_markdown(run: SavedRun) -> str:
    text = ""
    for section in (
        _verdict,
        _failures,
        _layers,
        _not_run,
        _notes,
        _coverage,
        _findings,
        _slowest,
        _commands,
    ):
        for block in section(run):
            if len(text) + len(block) > _LIMIT:
                return f"{text}The rest is cut for length; report.html has it.\n"
            text += f"{block}\n\n"
    return text[:-1]


def _text(value: str) -> str:
    """On one line, with no markup, mention or link left in it."""
    line = " ".join(wording.cut(value, 1_000).split())
    line = re.sub(r"[\\`*_\[\]<>|~&$#!]", r"\\\g<0>", line)
    line = re.sub(r"^(\d*)([-+.)])(?= )", r"\1\\\2", line)
    return re.sub(r"@(?=\w)|:(?=//)|www(?=\.)", "\\g<0>\u2060", line)


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(value: str) -> str:
    line = " ".join(wording.cut(value, 300).split())
    ticks = _ticks(line, 1)
    return f"{ticks} {line} {ticks}" if "`" in line else f"`{line}`"


def _block(text: str) -> str:
    return f"{_ticks(text, 3)}text\n{text.rstrip()}\n{_ticks(text, 3)}"


def _list(lines: Iterable[str]) -> str:
    rows = [f"- {line}" for line in lines]
    more = [f"- and {len(rows) - _ROWS:,} more, in report.html"] if len(rows) > _ROWS else []
    return "\n".join(rows[:_ROWS] + more)


def _section(title: str, body: str, folded: bool = False) -> Iterator[str]:
    if body:
        yield (
            f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"
            if folded
            else f"### {title}\n\n{body}"
        )


def _verdict(run: SavedRun) -> Iterator[str]:
    report = run.report
    counts = ", ".join(f"{n:,} {name.replace('_', ' ')}" for name, n in wording.totals(report).items() if n)
    yield f"## {_MARKS[report.verdict]} {report.verdict.capitalize()}{f': {counts}' if counts else ''}"
    if run.stale:
        yield f"> **Stale:** {_text(run.stale)}"
    yield " · ".join(map(_text, [wording.revision(report), report.platform, wording.moment(report.started)]))
    if report.reasons:
        yield _text("; ".join(report.reasons))


def _failures(run: SavedRun) -> Iterator[str]:
    failures = list(wording.failures(run))
    if failures:
        yield "### Failures"
    for record, test, findings in failures[:_FAILURES]:
        yield f"**{_text(record.name)}** {_code(test.id) if test.id != record.name else record.status}"
        yield _block(wording.cut(test.message, _OUTPUT))
        if evidence := [finding for finding in findings if finding.kind not in wording.UNSCRUBBED]:
            yield _list(
                f"{_text(finding.kind)}: {_code(finding.path or finding.text)}" for finding in evidence
            )
    if rest := failures[_FAILURES:]:
        yield _list(f"**{_text(record.name)}** {_code(test.id)}" for record, test, _ in rest)


def _time(record: Record) -> str:
    if record.budget is None:
        return format_duration(record.seconds)
    against = f"{format_duration(record.test_seconds)} of {format_duration(record.budget)}"
    return f"{against}, **over budget**" if record.over_budget else against


def _layers(run: SavedRun) -> Iterator[str]:
    rows = [
        f"| {_text(record.name)} | {_MARKS[record.status]} {record.status} | {record.counts.passed:,} "
        f"| {record.counts.failed:,} | {record.counts.skipped:,} | {record.counts.not_run:,} "
        f"| {_time(record)} |"
        for record in run.report.layers
        if record.status not in wording.NOT_RUN
    ]
    head = [
        "| Layer | Status | Passed | Failed | Skipped | Not run | Time |",
        "|---|---|--:|--:|--:|--:|--:|",
    ]
    yield from _section("Layers", "\n".join(head + rows) if rows else "")


def _not_run(run: SavedRun) -> Iterator[str]:
    layers = [
        f"- **{_text(record.name)}** {record.status}: {_text(wording.explanation(record) or 'not asked for')}"
        for record in run.report.layers
        if record.status in wording.NOT_RUN
    ]
    skips = _list(
        f"**{_text(record.name)}** {n:,} skipped: {_text(why)}" for record, why, n in wording.skips(run)
    )
    yield from _section("Not run", "\n".join([*layers, skips]).strip())


def _notes(run: SavedRun) -> Iterator[str]:
    notes = run.report.details.get("notes", [])
    yield from _section("Manual checks", "\n".join(f"- {_text(note['text'])}" for note in notes))


def _coverage(run: SavedRun) -> Iterator[str]:
    if measured := wording.coverage(run.report):
        floor = f" (the floor is {measured['floor']:g}%)" if measured["floor"] else ""
        yield f"### Coverage\n\n{_text(measured['total'])}% of {len(measured['files']):,} files{floor}"
        if changed := measured.get("changed"):
            missed = _list(f"{_code(file)}: {_text(lines)}" for file, lines in changed["missed"].items())
            since = f"changed since {_code(changed['base'])}"
            yield (
                f"Lines {since} that no test ran:\n\n{missed}"
                if missed
                else f"Every measured line {since} ran."
            )
            if unmeasured := _list(map(_code, changed["unmeasured"])):
                yield f"Changed, but not measured:\n\n{unmeasured}"


def _findings(run: SavedRun) -> Iterator[str]:
    lines = [
        f"**{_text(record.name)}** {_text(finding.kind)}: {_text(finding.text)}"
        for record in run.report.layers
        for finding in record.findings
        if finding.path is None
    ]
    yield from _section("Findings", _list(lines), folded=True)


def _slowest(run: SavedRun) -> Iterator[str]:
    lines = (
        f"{test.seconds:.2f}s {_text(record.name)} {_code(test.id)}"
        for record, test in wording.slowest(run.report)
    )
    yield from _section("Slowest tests", _list(lines), folded=True)


def _commands(run: SavedRun) -> Iterator[str]:
    lines = [f"$ {command}" for command in wording.commands(run.report)]
    for record in run.report.layers:
        if record.commands:
            lines += ["", f"# {': '.join(filter(None, [record.name, wording.versions(record)]))}"]
            lines += [f"$ {shlex.join(command)}" for command in record.commands]
    yield from _section("Commands and versions", _block(wording.cut("\n".join(lines), 15_000)), folded=True)
