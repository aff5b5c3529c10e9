"""``nox -s changed``: runs the tests that have not passed with today's inputs."""

from collections.abc import Iterator

import msgspec

from nox_layers.evidence.records import Finding, Record
from nox_layers.impact import test_repository
from nox_layers.impact.selection import Selection
from nox_layers.impact.step import Changed
from nox_layers.plan.gates import closed_gate, not_asked_for
from nox_layers.plan.model import Job
from nox_layers.run.pipeline import Pipeline
from nox_layers.sessions.call import Call
from nox_layers.sessions.naming import USAGE, take_named_jobs
from nox_layers.words import count


def run(call: Call) -> None:
    named = take_named_jobs(call)
    parser = call.parser()
    parser.usage = USAGE
    parser.add_argument("--base", metavar="REF", help="also select what differs from this git revision")
    parser.add_argument("--dry-run", action="store_true", help="show what would run, and why")
    parser.add_argument("--watch", action="store_true", help="run again on every save")
    request = call.request(test_jobs(call) if named is None else named, parser)
    if request.options["watch"]:
        from nox_layers.impact.watch import watch

        watch(call.project)
        return
    difference = None
    if (base := request.options["base"]) is not None:
        from nox_layers.impact.difference import Difference

        difference = Difference(call.project.root, base)
    step, pipeline = Changed(difference), call.pipeline(request)
    if request.options["dry_run"]:
        test_repository.check_branches(call.project.root)
        for job in (part for whole in request.jobs for part in pipeline.parts(whole)):
            print(*_show(job, _decide(step, pipeline, job), pipeline), sep="\n", flush=True)
        return
    held = [job for job in request.jobs if not_asked_for(job) or closed_gate(job)]
    call.run(
        msgspec.structs.replace(request, jobs=[job for job in request.jobs if job not in held]),
        around=[step],
        conclude=lambda records, folder: [
            _held_back(job, _decide(step, pipeline, job), pipeline) for job in held
        ],
    )


def test_jobs(call: Call) -> list[Job]:
    """Of every test and command layer."""
    return [
        job for name, layer in call.project.layers.items() if not layer.is_check for job in call.jobs(name)
    ]


def _decide(step: Changed, pipeline: Pipeline, job: Job) -> Selection:
    return step.decide(pipeline.launch(job, pipeline.project.output))[0]


def _held_back(job: Job, selection: Selection, pipeline: Pipeline) -> Record:
    """For a layer that is manual, paid or gated."""
    record = Record(name=job.name, layer=job.layer.name, status="unaffected", reason="no change reaches it")
    record.optional, record.strict = job.layer.keys.optional, pipeline.request.strict
    if selection and (gate := not_asked_for(job) or closed_gate(job)):
        record.status = "not-selected" if not_asked_for(job) else "gated"
        record.reason, record.remedy = f"affected, but not run: {gate.reason}", gate.remedy
        record.findings = [Finding("changed", selection.reasons[0], quiet=True)]
    return record


def _show(job: Job, selection: Selection, pipeline: Pipeline) -> Iterator[str]:
    if not selection:
        yield f"{job.name}: unaffected"
        return
    gate = not_asked_for(job) or pipeline.gate(job)
    held = f" (would not run: {gate.reason})" if gate else ""
    if not job.layer.runs_pytest:
        yield f"{job.name}: its command{held}: {selection.reasons[0]}"
    elif not selection.passed and selection.search:
        yield f"{job.name}: every test{held}: {selection.search}"
    else:
        tests = sum(map(len, selection.tests.values()))
        files = {file: why for file, why in selection.files.items() if file not in selection.tests}
        parts = [count(tests, "test")] * bool(tests) + [count(len(files), "file")] * bool(files)
        yield f"{job.name}: {' and '.join(parts) or 'new tests, if any'}{held}"
        for file, reasons in selection.tests.items():
            yield from (f"  {file}::{test}  {why}" for test, why in reasons.items())
        yield from (f"  {file}  {why}" for file, why in files.items())
        if selection.search and selection.search not in selection.files.values():
            yield f"  any new test file  {selection.search}"
    yield from (f"  note: {warning}" for warning in selection.warnings)
