"""Installs what the layers need without root, and prints the command for the rest."""

import msgspec

from nox_layers.errors import UserError
from nox_layers.kinds import steps_for
from nox_layers.plan.selection import runs_here
from nox_layers.sessions.call import Call
from nox_layers.sessions.doctor import request_for_named_layers, show_states
from nox_layers.terminal import say


def run(call: Call) -> None:
    request = request_for_named_layers(call)
    request = msgspec.structs.replace(request, jobs=[job for job in request.jobs if runs_here(job.layer)])
    pipeline, failed = call.pipeline(request), []
    for job in request.jobs:
        try:
            virtualenv = pipeline.virtualenv(job)
            if virtualenv.gate(download=call.flags.download_python) is None:
                with virtualenv.in_use(recreate=call.flags.recreate):
                    for step in steps_for(job.layer, call.kinds):
                        step.bootstrap(call.project, job.layer, virtualenv.python)
        except UserError as error:
            say(f"{job.name}: {error}")
            failed.append(job.name)
    show_states(pipeline)
    if failed:
        raise UserError(f"could not install all that is needed for {', '.join(failed)}: see above")
