"""Prints the jobs of CI as JSON, and nothing else on standard output."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

import msgspec

from nox_layers.config.model import Layer
from nox_layers.evidence.matrix import RUNNERS, CiJob, ci_jobs
from nox_layers.plan.model import Request
from nox_layers.sessions.call import Call
from nox_layers.terminal import say

#: GitHub's limit for one matrix.
_MOST_JOBS = 256


def run(call: Call) -> None:
    parser = call.parser()
    parser.add_argument("names", nargs="*", metavar="NAME", help="only these layers or meta-sessions")
    parser.add_argument("--paid", action="store_true", help="the paid layers, in place of the others")
    add_platform_argument(parser)
    options = parser.parse_args(call.args)
    jobs = [job for job in planned(call, options.names, options) if options.names or job.paid == options.paid]
    for layer in call.project.layers.values():
        if not any(job.layer == layer.name for job in jobs):
            say(f"{layer.name} is left out: {_why_left_out(layer, options)}")
    if len(jobs) > _MOST_JOBS:
        say(f"there are {len(jobs)} jobs, and GitHub takes {_MOST_JOBS}: lower ci-shards or ci-platforms")
    print(json.dumps({"include": msgspec.to_builtins(jobs)}), flush=True)


def add_platform_argument(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--os", action="append", type=str.lower, choices=RUNNERS, help="only this platform's jobs"
    )


def planned(call: Call, names: list[str], options: Namespace) -> Iterator[CiJob]:
    """The jobs of ``names``, or else of every layer that is not manual, and with ``--paid`` the paid ones."""
    layers = call.project.layers.values()
    names = names or [
        layer.name for layer in layers if not layer.manual or (layer.keys.paid and options.paid)
    ]
    jobs = {job.session: job for name in names for job in call.jobs(name)}
    pipeline = call.pipeline(Request(jobs=[]))
    for job in jobs.values():
        # As if named: a job for another platform has its parts there.
        for part in pipeline.parts(msgspec.structs.replace(job, named=True)):
            yield from (each for each in ci_jobs(part) if not options.os or each.platform in options.os)


def _why_left_out(layer: Layer, options: Namespace) -> str:
    if options.names:
        return "it was not named, or has no job on that platform" if options.os else "it was not named"
    if layer.keys.paid != options.paid:
        return "it is paid, and so in `nox -s matrix -- --paid`" if layer.keys.paid else "it is not paid"
    if layer.manual and not layer.keys.paid:
        return f"it is manual; `nox -s matrix -- {layer.name}` gives its jobs"
    if options.os:
        return f"it has no job on {' or '.join(options.os)}"
    return "the noxfile has a session of that name, which writes no results: rename one of them"
