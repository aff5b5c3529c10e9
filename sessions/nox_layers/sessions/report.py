"""Renders the last run as HTML, Markdown and JUnit XML; with ``--merge``, first joins several into one."""

import os
import time
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from nox_layers.config.model import Project
from nox_layers.errors import UserError
from nox_layers.evidence import github, wording
from nox_layers.evidence.drawing import Drawing, draw_groups
from nox_layers.evidence.junit import render_junit
from nox_layers.evidence.markdown import render_markdown
from nox_layers.evidence.merging import Merge
from nox_layers.evidence.page import render_page
from nox_layers.evidence.records import Report
from nox_layers.evidence.runs import REPORT, Run, encode, tidy
from nox_layers.evidence.saved import SavedRun
from nox_layers.evidence.secrets import Scrubber
from nox_layers.evidence.summary import summarise
from nox_layers.impact import git
from nox_layers.sessions.call import Call
from nox_layers.sessions.coverage import combine_records
from nox_layers.sessions.matrix import add_platform_argument, planned
from nox_layers.system.files import write_atomically
from nox_layers.terminal import say
from nox_layers.words import some


def run(call: Call) -> None:
    project, options = call.project, _options(call)
    tidy(project.output)
    if options.merge:
        _merge(call, options)
    if not (file := project.output / REPORT).exists():
        raise UserError("there is no run to report: run some layers first, as with `nox -s fast`")
    saved = SavedRun.load(file)
    report, scrub = saved.report, Scrubber.of(project)
    if options.note:
        notes = [{"text": wording.plain(scrub(text)), "time": time.time()} for text in options.note]
        report.details["notes"] = [*report.details.get("notes", []), *notes]
        write_atomically(file, encode(report))
    saved.stale = _why_stale(report, project)
    renderings: dict[str, Callable[[], str]] = {
        "report.html": lambda: render_page(saved, project.root.name, _groups(project)),
        "report.md": lambda: render_markdown(saved),
        "junit.xml": lambda: render_junit(saved),
    }
    for name, render in renderings.items():
        write_atomically(project.output / name, render().encode())
    if options.merge:
        with github.commands_paused():
            say(summarise(report, os.path.relpath(file)))
        github.publish(report, project)
    if saved.stale:
        say(f"stale: {saved.stale}")
    written = ", ".join(os.path.relpath(project.output / name) for name in renderings)
    say(f"the run {report.verdict}: {written}")
    if options.merge and report.verdict == "failed":
        raise UserError("; ".join(report.reasons))


def _options(call: Call) -> Namespace:
    parser = call.parser()
    parser.add_argument(
        "--note", action="append", metavar="TEXT", help="record a check that you made by hand"
    )
    parser.add_argument(
        "--merge", nargs="+", action="extend", type=Path, metavar="DIR", help="join these jobs"
    )
    parser.epilog = "--merge expects each job of `nox -s matrix`; --expect, --paid and --os change that."
    parser.add_argument("--expect", nargs="+", default=[], metavar="NAME", help="only these layers' jobs")
    parser.add_argument("--paid", action="store_true", help="the paid layers' jobs too")
    add_platform_argument(parser)
    options = parser.parse_args(call.args)
    if not options.merge and (options.expect or options.paid or options.os):
        raise UserError("--expect, --paid and --os go with --merge DIR")
    if not all(map(str.strip, options.note or [])):
        raise UserError('--note needs words, as in --note "/cart at 375 px, Safari"')
    return options


def _merge(call: Call, options: Namespace) -> None:
    project, expected = call.project, list(planned(call, options.expect, options))
    # Read first: one of them may be this checkout's own report, which a new run removes.
    merge = Merge(options.merge)
    merged = Run.begin(project.root, project.output, Scrubber.of(project))
    records = merge.save(merged, expected)
    for record in combine_records(project, records, merged.folder):
        record.layer, record.started = record.name, time.time()
        merged.save(merged.new_folder(record.name), record)
    report = merged.publish(list(project.layers), final=True)
    reports = [run.report for run in merge.runs]
    report.details["merged"] = [{"command": each.command, "platform": each.platform} for each in reports]
    report.details["notes"] = [note for each in reports for note in each.details.get("notes", [])]
    if reports:
        report.revision, report.dirty = reports[0].revision, any(each.dirty for each in reports)
        report.started = min(each.started for each in reports)
        report.platform = ", ".join(sorted({each.platform for each in reports}))
    for folder in (merged.folder, project.output):
        write_atomically(folder / REPORT, encode(report))
    merged.end()


def _why_stale(report: Report, project: Project) -> str | None:
    now = git.find(project.root, "HEAD")
    if now != report.revision:
        then, here = (revision[:12] if revision else "no revision" for revision in (report.revision, now))
        return f"this run was of {then}, and the checkout is now at {here}"
    if now and "merged" not in report.details:
        changed = git.changed_paths(project.root, now)
        ended = max((record.started + record.seconds for record in report.layers), default=0)
        files = {name: project.root / name for name in changed}
        edited = [name for name, file in files.items() if file.exists() and file.stat().st_mtime > ended + 1]
        if edited := edited or [
            name for name, file in files.items() if not report.dirty and not file.exists()
        ]:
            return f"{some(edited, 1)} changed after this run"
        if report.dirty and not git.git(project.root, "status", "--porcelain"):
            return "this run had uncommitted changes that are now gone"
    return None


def _groups(project: Project) -> Drawing | None:
    if not project.groups:
        return None
    from nox_layers.impact.groups import Groups

    return draw_groups(Groups(project).graph())
