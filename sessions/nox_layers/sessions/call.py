"""What a session's function gets in place of nox's own session object."""

from __future__ import annotations

import os
import time
from argparse import ArgumentParser
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import msgspec
import nox

from nox_layers.config.model import Layer
from nox_layers.errors import UserError, nearest
from nox_layers.evidence.records import Record, Report, Status
from nox_layers.evidence.summary import explanation
from nox_layers.evidence.verdict import fails, reasons_to_fail
from nox_layers.impact.test_repository import check_branches
from nox_layers.kinds import steps_for
from nox_layers.plan.model import Job, Request, file_name
from nox_layers.plan.selection import jobs_of, members
from nox_layers.run.execute import Interrupted
from nox_layers.run.pipeline import Pipeline
from nox_layers.sessions import internals
from nox_layers.sessions.catalogue import CHECKS, META, TOOLS
from nox_layers.steps import Step

if TYPE_CHECKING:
    from nox_layers.sessions.invocation import Invocation

Conclude = Callable[[list[Record], Path], Iterable[Record] | None]


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message} (see {self.prog} --help)")


class Call:
    """One call of one of our sessions. Raise ``UserError`` to fail it with a message."""

    def __init__(self, invocation: Invocation, session: nox.Session, name: str, entry: str | None) -> None:
        self._invocation, self._session, self._entry = invocation, session, entry
        self.project, self.kinds, self.flags = invocation.project, invocation.kinds, invocation.flags
        self.name = name
        #: Everything after ``--``.
        self.args = list(session.posargs)
        self._failure: str | None = None
        self._skip: str | None = None

    @property
    def session_names(self) -> list[str]:
        """The name of every session in the noxfile, the user's own included."""
        return [*internals.all_names(self._session), *TOOLS]

    def parser(self) -> ArgumentParser:
        """An empty parser that answers ``--help`` and raises ``UserError``."""
        description = (META | TOOLS).get(self.name, f"Runs {self.name}.")
        return _Parser(f"nox -s {self.name} --", description=description, allow_abbrev=False)

    def own_job(self) -> Job:
        """The job of a layer's own session."""
        layer, python = self.project.layers[self.name], self._session.python
        chosen = python if isinstance(python, str) and python != layer.keys.python else None
        named = internals.is_called(self._session, self._invocation.named)
        return Job(layer=layer, python=chosen, entry=self._entry, named=named)

    def jobs(self, name: str) -> list[Job]:
        """The jobs of a layer or a meta-session."""
        known = [*self.project.layers, *self.project.meta, *META]
        every = [job for layer in self.project.layers.values() for job in jobs_of(layer)]
        if name not in known and all(name != job.session for job in every):
            raise UserError(f"there is no layer {name!r}. {nearest(name, known)}")
        names = [member for member in self._members(name) if member not in self._invocation.theirs]
        jobs = {
            job.session: job for member in names for job in every if member in (job.layer.name, job.session)
        }
        if isinstance(python := self._session.python, str):  # --force-python
            forced = (msgspec.structs.replace(job, python=python) for job in jobs.values())
            jobs = {job.session: job for job in forced}
        return list(jobs.values())

    def _members(self, name: str) -> list[str]:
        def needs_service(layer: Layer) -> bool:
            return any(self.kinds[kind].is_service for kind in layer.kinds)

        return members(self.project, name, needs_service, self._invocation.theirs)

    def request(self, jobs: list[Job], parser: ArgumentParser | None = None, **fields: Any) -> Request:
        """Parse ``args`` with ``parser`` and the arguments of the jobs' steps and kinds."""
        parser = parser or self.parser()
        parser.epilog = "Other arguments, and all after a second --, go to pytest or to the layer's command."
        parser.conflict_handler = "resolve"
        steps = {id(step): step for job in jobs for step in steps_for(job.layer, self.kinds)}
        for step in steps.values():
            step.add_arguments(parser)
        end = self.args.index("--") if "--" in self.args else len(self.args)
        options, others = parser.parse_known_args(self.args[:end])
        strict = os.environ.get("NOX_LAYERS_STRICT", "").strip().lower() not in ("", "0", "false", "no")
        defaults: dict[str, Any] = {
            "meta": self.name not in self.project.layers,
            "args": [*others, *self.args[end + 1 :]],
        }
        fields["strict"] = strict or fields.get("strict", False)
        return Request(jobs=jobs, options=vars(options), **(defaults | fields))

    def shares_args_with_pytest(self) -> bool:
        """nox gives every session of a command the same arguments."""
        others = [
            name for name in self._invocation.selected(self._session) if self._invocation.runs_layers(name)
        ]
        return any(
            name not in self.project.layers or self.project.layers[name].runs_pytest for name in others
        )

    def pipeline(self, request: Request) -> Pipeline:
        return Pipeline(self.project, self.kinds, self.flags, request, self.session_names)

    def run(self, request: Request, around: Sequence[Step] = (), conclude: Conclude | None = None) -> Report:
        """Run the jobs, each inside the steps ``around``, write report.json and print the summary.

        ``conclude(records, run_folder)`` may return more records, such as a coverage floor.
        The session fails once its function returns if its last run was red.
        """
        pipeline, invocation = self.pipeline(request), self._invocation
        if self.flags.install_only:
            pipeline.install()
            return Report(verdict="passed", layers=[])
        check_branches(self.project.root)
        jobs = [part for job in request.jobs for part in pipeline.parts(job)]
        run, records, stopping = invocation.run, list[Record](), True
        folders = [run.new_folder(file_name(job.name)) for job in jobs]
        for job, folder in zip(jobs, folders, strict=True):
            run.save(folder, pipeline.pending(job))
        try:
            invocation.publish()
            for job, folder in zip(jobs, folders, strict=True):
                if self.flags.stop_on_first_error and any(map(fails, records)):
                    record = pipeline.pending(job)
                    record.status, record.reason = "not-selected", "nox -x stopped at an earlier failure"
                else:
                    record = pipeline.run(job, folder, around)
                records.append(record)
                run.save(folder, record)
            later = [*self._users_sessions(request), *((conclude and conclude(records, run.folder)) or ())]
            for record in later:
                self._add(record)
            records += later
            stopping = self.flags.stop_on_first_error and any(map(fails, records))
        except Interrupted as interruption:
            run.save(folder, interruption.record)
            raise
        except BaseException as error:
            self._add(Record(name=self.name, status="incomplete", reason=str(error) or "interrupted"))
            raise
        finally:
            final = stopping or invocation.is_last(self._session)
            report = invocation.publish(final=final)
        failed = reasons_to_fail(records) if any(map(fails, records)) else []
        self._failure = "; ".join(report.reasons if final else failed) or None
        ran_nothing = records and all(
            record.status in ("gated", "empty", "not-selected") for record in records
        )
        self._skip = explanation(records[0]) if ran_nothing else None
        return report

    def _add(self, record: Record) -> None:
        run = self._invocation.run
        record.layer, record.started = record.layer or record.name, record.started or time.time()
        run.save(run.new_folder(file_name(record.name)), record)

    def _users_sessions(self, request: Request) -> Iterable[Record]:
        """Run the members of a meta-session that the user wrote."""
        statuses: dict[str, Status] = {"success": "passed", "skipped": "gated"}
        is_meta = self.name in META or self.name in self.project.meta
        for name in self._members(self.name) if is_meta else []:
            if name in self._invocation.theirs:
                started = time.time()
                for shown, status, reason in internals.run_users_session(self._session, name):
                    seconds = time.time() - started
                    record = Record(
                        name=shown, status=statuses.get(status, "failed"), reason=reason, layer=name
                    )
                    record.started, record.seconds, record.strict = started, seconds, request.strict
                    record.is_check = name in CHECKS
                    yield record

    def refuse(self, message: str) -> None:
        """Fail before any layer has run. An earlier run's green report must not stand for this one."""
        self._failure = message
        if self._invocation.runs_layers(self.name) and not self.flags.install_only:
            try:
                self._add(Record(name=self.name, status="failed", reason=message))
                self._invocation.publish(final=self._invocation.is_last(self._session), quiet=True)
            except OSError:
                return

    def leave(self) -> None:
        if self._failure:
            self._session.error(self._failure)
        if self._skip:
            self._session.skip(self._skip)
