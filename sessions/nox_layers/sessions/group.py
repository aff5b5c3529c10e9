"""``nox -s group -- NAME ...``: runs the tests of the named groups, each once."""

import itertools

import msgspec

from nox_layers.errors import UserError, nearest
from nox_layers.evidence.records import Record
from nox_layers.impact.groups import Groups
from nox_layers.impact.selection import Selection
from nox_layers.impact.step import leave_out
from nox_layers.sessions.call import Call
from nox_layers.sessions.changed import test_jobs
from nox_layers.steps import Proceed, Step
from nox_layers.steps.launch import Launch


class Only(Step):
    def __init__(self, files: list[str]) -> None:
        self._files = files

    def run(self, launch: Launch, proceed: Proceed) -> Record:
        leave_out(launch, Selection(only=self._files))
        record = proceed(launch)
        # The files may turn out to hold only other layers' tests.
        if record.status == "empty" and not record.counts.skipped and not launch.request.args:
            record.status, record.reason, record.remedy = "not-selected", None, None
        return record


def run(call: Call) -> None:
    names = list(itertools.takewhile(lambda word: not word.startswith("-"), call.args))
    call.args = call.args[len(names) :]
    parser = call.parser()
    parser.usage = "%(prog)s GROUP [GROUP ...] [options]"
    request = call.request(test_jobs(call), parser)
    if not call.project.groups:
        raise UserError("there are no groups: add a [tool.nox-layers.groups.NAME] table to pyproject.toml")
    if not names:
        raise UserError(
            f"name the groups first, as in `nox -s group -- NAME`. {nearest('', call.project.groups)}"
        )
    groups = Groups(call.project)
    files = groups.union(names)
    jobs = [job for job in request.jobs if groups.of_layer(job.layer, files)]
    if not jobs:
        raise UserError(
            f"no layer takes the tests of {', '.join(names)}, such as {files[0]}: check its `paths`"
        )
    call.run(msgspec.structs.replace(request, jobs=jobs), around=[Only(files)])
