"""Layers that are named after ``--``, as in ``nox -s coverage -- unit``."""

import itertools
import os

import msgspec

from nox_layers.config.model import Project
from nox_layers.plan.model import Job
from nox_layers.sessions.call import Call

USAGE = "%(prog)s [LAYER ...] [options] [pytest's arguments]"


def take_named_jobs(call: Call) -> list[Job] | None:
    """Those of the test layers that ``call.args`` begins with, if any. The names leave ``call.args``."""
    # Names come first, so that they are not taken for pytest's arguments.
    names = list(itertools.takewhile(lambda word: _is_name(call.project, word), call.args))
    if not names:
        return None
    call.args = call.args[len(names) :]
    jobs = {job.session: job for name in names for job in call.jobs(name) if not job.layer.is_check}
    return [
        msgspec.structs.replace(job, named=job.layer.name in names or job.session in names)
        for job in jobs.values()
    ]


def _is_name(project: Project, word: str) -> bool:
    is_path = "::" in word or os.path.exists(word) or "/" in word or word.endswith(".py")
    return word in project.layers or word in project.meta or not (word.startswith("-") or is_path)
