"""Takes one job through its gates and steps to a record."""

import functools
import os
import time
from collections.abc import Sequence
from pathlib import Path

from nox_layers.config.model import SECTION, Project
from nox_layers.durations import parse_duration
from nox_layers.environments.recipe import recipe_for
from nox_layers.environments.virtualenv import OwnVirtualenv, Virtualenv
from nox_layers.errors import UserError
from nox_layers.evidence.records import Finding, Record
from nox_layers.evidence.results import NO_TEST
from nox_layers.evidence.scrubbing import scrub_cache, scrub_job
from nox_layers.evidence.secrets import Scrubber
from nox_layers.kinds import Kinds, steps_for
from nox_layers.plan.arguments import arguments_for, layer_of_a_path, split_arguments
from nox_layers.plan.gates import closed_gate, not_asked_for
from nox_layers.plan.model import Gate, Job, Request, file_name
from nox_layers.plan.selection import runs_here
from nox_layers.protocol import INVOCATION_VARIABLE, STARTUP_VARIABLE
from nox_layers.run.execute import Interrupted, execute
from nox_layers.steps import Proceed, Step
from nox_layers.steps.launch import Launch, NoxFlags
from nox_layers.terminal import say

#: They belong to the run around us, if we are in one, or to nox's own interpreter.
_NOT_INHERITED = (STARTUP_VARIABLE, INVOCATION_VARIABLE, "PYTHONHOME", "__PYVENV_LAUNCHER__")


class Pipeline:
    def __init__(
        self, project: Project, kinds: Kinds, flags: NoxFlags, request: Request, session_names: list[str]
    ) -> None:
        self.session_names = session_names
        self.project, self.kinds, self.flags, self.request = project, kinds, flags, request

    def parts(self, job: Job) -> list[Job]:
        if not_asked_for(job):
            return [job]
        jobs = [job]
        for step in steps_for(job.layer, self.kinds):
            jobs = [part for each in jobs for part in step.split(each, self.request)]
        return jobs

    def gate(self, job: Job) -> Gate | None:
        gates = (step.gate(job, self.request) for step in steps_for(job.layer, self.kinds))
        return closed_gate(job) or next(filter(None, gates), None)

    def virtualenv(self, job: Job) -> Virtualenv:
        ours = [package for step in steps_for(job.layer, self.kinds) for package in step.packages(job.layer)]
        recipe = recipe_for(self.project, job, ours, wheel=self.request.wheel)
        if recipe is None or self.flags.no_venv:
            return Virtualenv(self.project, recipe)
        suffix = "-wheel" if recipe.install == "wheel" else ""
        return OwnVirtualenv(self.project, recipe, self.flags.envdir / (file_name(job.session) + suffix))

    def install(self) -> None:
        """Make the virtualenvs of the jobs that would run, and run nothing."""
        for job in self.request.jobs:
            if not_asked_for(job) or not runs_here(job.layer):
                continue
            virtualenv = self.virtualenv(job)
            if gate := virtualenv.gate(download=self.flags.download_python):
                if job.named or self.request.strict:
                    raise UserError(f"{gate.reason}: {gate.remedy}")
                say(f"{job.name}: {gate.reason}: {gate.remedy}")
                continue
            with virtualenv.in_use(recreate=self.flags.recreate):
                say(f"{job.name}: installed; no test ran")

    def run(self, job: Job, folder: Path, around: Sequence[Step]) -> Record:
        """Raises only for Ctrl-C, and then with the record."""
        started, clock, launch = time.time(), time.monotonic(), None
        interrupted = False
        try:
            if (gate := not_asked_for(job)) is not None:
                record = Record(name=job.name, status="not-selected", reason=gate.reason, remedy=gate.remedy)
            elif (gate := self.gate(job)) is not None:
                record = Record(name=job.name, status="gated", reason=gate.reason, remedy=gate.remedy)
            else:
                launch = self.launch(job, folder)
                proceed: Proceed = _timed
                first, *rest = steps_for(job.layer, self.kinds)
                outside = [step for step in around if not step.needs_virtualenv]
                inside = [step for step in around if step.needs_virtualenv]
                for step in reversed([*outside, first, *inside, *rest]):
                    proceed = functools.partial(step.run, proceed=proceed)
                record = proceed(launch)
        except UserError as error:
            record = Record(name=job.name, status="failed", reason=str(error))
        except OSError as error:
            remedy = "check that the disk has room, and that you may write there"
            record = Record(name=job.name, status="incomplete", reason=str(error), remedy=remedy)
        except KeyboardInterrupt as error:
            interrupted = True
            stopped = Record(name=job.name, status="incomplete", reason="interrupted")
            record = error.record if isinstance(error, Interrupted) else stopped
        record.started, record.seconds = started, round(time.monotonic() - clock, 3)
        self._complete(record, job, launch, folder.parent)
        env = launch.env | launch.layer_env if launch else {}
        scrubber = (launch and launch.scrubber) or Scrubber.of(self.project, env, job.layer)
        scrub_job(record, folder, scrubber)
        if launch:
            scrub_cache(launch.cache, scrubber)
        if interrupted:
            raise Interrupted(record)
        return record

    def pending(self, job: Job) -> Record:
        """What the report says of a job until it ends."""
        record = Record(name=job.name, status="incomplete", reason="the run ended before this layer did")
        record.started = time.time()
        self._complete(record, job, None, Path())
        return record

    def launch(self, job: Job, folder: Path) -> Launch:
        layer, request = job.layer, self.request
        return Launch(
            project=self.project,
            request=request,
            job=job,
            flags=self.flags,
            folder=folder,
            virtualenv=self.virtualenv(job),
            env={name: value for name, value in os.environ.items() if name not in _NOT_INHERITED},
            args=arguments_for(layer, request),
            session_names=self.session_names,
            command=layer.keys.command,
        )

    def _complete(self, record: Record, job: Job, launch: Launch | None, run_folder: Path) -> None:
        keys = job.layer.keys
        record.name, record.layer, record.is_check = job.name, job.layer.name, job.layer.is_check
        record.named, record.strict = job.named, self.request.strict
        record.optional = record.optional or (keys.optional and not keys.paid)
        given = [*os.environ.get("PYTEST_ADDOPTS", "").split(), *self.request.args]
        record.narrowed = job.layer.runs_pytest and split_arguments(given, job.layer.folder)[1]
        if record.status == "empty":
            if owner := layer_of_a_path(self.project, job.layer, self.request.args):
                record.remedy = f"that path belongs to the {owner} layer: nox -s {owner}"
            record.filtered = record.filtered or self._may_be_empty(job, record)
        record.budget = parse_duration(keys.budget) if keys.budget is not None else None
        if launch:
            record.commands = launch.commands
            record.findings = [*launch.findings, *record.findings]
            record.folder = (run_folder / (record.folder or launch.folder)).relative_to(run_folder).as_posix()
        if launch and self.request.wheel and self.flags.no_venv and not job.layer.is_check:
            record.findings.append(Finding("wheel", "no wheel was built or tested: leave out --no-venv"))
        fault = next((finding for finding in record.findings if finding.fails), None)
        if fault and record.status in ("passed", "passed-serially", "empty"):
            record.status, record.reason, record.remedy = "failed", fault.text, None
            fault.quiet = True

    def _may_be_empty(self, job: Job, record: Record) -> bool:
        """It is under the user's own filter, or is there only for the tests that no other layer takes."""
        layer = job.layer
        if self.request.options.get("shard") or record.narrowed:
            return True
        only_catches = layer.catch_all and not (layer.configured or layer.keys.paths or layer.keys.marker)
        if only_catches and record.reason == NO_TEST:
            record.remedy = f"if it needs none, set manual = true under [{SECTION}.layers.{layer.name}]"
            return True
        return False


def _timed(launch: Launch) -> Record:
    """A budget is for the tests, whatever an install or a build took."""
    started = time.monotonic()
    record = execute(launch)
    record.test_seconds = round(time.monotonic() - started, 3)
    return record
