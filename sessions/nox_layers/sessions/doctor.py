"""Shows every gate's state and remedy, and runs nothing."""

from collections.abc import Iterator

import msgspec

from nox_layers.errors import UserError
from nox_layers.plan.model import Job, Request
from nox_layers.plan.selection import runs_here
from nox_layers.run.pipeline import Pipeline
from nox_layers.sessions.call import Call
from nox_layers.terminal import paint

_COLOURS = {"ready": "green", "gated": "yellow", "broken": "red"}


def run(call: Call) -> None:
    show_states(call.pipeline(request_for_named_layers(call)))


def request_for_named_layers(call: Call) -> Request:
    parser = call.parser()
    parser.add_argument("names", nargs="*", metavar="LAYER", help="layers or meta-sessions; by default all")
    names = parser.parse_args(call.args).names
    call.args = []
    jobs = {job.session: job for name in names or call.project.layers for job in call.jobs(name)}
    return call.request([msgspec.structs.replace(job, named=True) for job in jobs.values()])


def show_states(pipeline: Pipeline) -> None:
    """A closed gate is only news. A need that is there but broken fails the session."""
    rows = [row for job in pipeline.request.jobs for row in _states(pipeline, job)]
    width = max((len(name) for name, _, _ in rows), default=0)
    for name, state, text in rows:
        print(f"{name:{width}}  {paint(state.ljust(6), _COLOURS[state])}  {text}".rstrip())
    if broken := [name for name, state, _ in rows if state == "broken"]:
        raise UserError(f"broken: {', '.join(broken)}")


def _states(pipeline: Pipeline, job: Job) -> Iterator[tuple[str, str, str]]:
    name = job.name
    try:
        for part in pipeline.parts(job) if runs_here(job.layer) else [job]:
            name = part.name
            if (gate := pipeline.gate(part)) is None:
                virtualenv = pipeline.virtualenv(part)
                gate = virtualenv.gate(download=False)
            if gate:
                yield name, "gated", f"{gate.reason}: {gate.remedy}"
                continue
            notes = ["runs only when named"] if job.layer.manual else []
            if virtualenv.fingerprint() is None:
                notes.append("its virtualenv will be installed first")
            yield name, "ready", "; ".join(notes)
    except UserError as error:
        yield name, "broken", str(error)
