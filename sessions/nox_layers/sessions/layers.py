"""The session of a layer, or of a meta-session."""

import msgspec

from nox_layers.sessions.call import Call
from nox_layers.terminal import say


def run(call: Call) -> None:
    if call.name in call.project.layers:
        job = call.own_job()
        request = call.request([job])
        if request.args and not job.layer.runs_pytest and call.shares_args_with_pytest():
            say(f"{job.name}: the arguments after -- go to the pytest layers; run it alone to give it some")
            request = msgspec.structs.replace(request, args=[])
        call.run(request)
    elif call.name == "release":
        from nox_layers.sessions.coverage import run_measured

        run_measured(call, call.request(call.jobs("release"), strict=True, wheel=True), floor=True)
    else:
        call.run(call.request(call.jobs(call.name)))
