"""One ``nox`` command. However many sessions it runs, it has one run folder, one report and one verdict."""

import contextlib
import importlib
import io
import json
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator

import nox

from nox_layers.config.model import Project
from nox_layers.errors import UserError
from nox_layers.evidence import github
from nox_layers.evidence.records import Record, Report
from nox_layers.evidence.runs import REPORT, Run
from nox_layers.evidence.secrets import Scrubber
from nox_layers.evidence.summary import summarise
from nox_layers.evidence.verdict import fails
from nox_layers.kinds import Kinds
from nox_layers.protocol import INVOCATION_VARIABLE
from nox_layers.sessions import internals
from nox_layers.sessions.call import Call
from nox_layers.sessions.catalogue import META, RUNNING_TOOLS, TOOLS
from nox_layers.steps.launch import NoxFlags
from nox_layers.system.signals import requests_to_end
from nox_layers.terminal import say


class Invocation:
    def __init__(self, project: Project, kinds: Kinds, options: internals.Options, theirs: set[str]) -> None:
        self.project, self.kinds, self.options, self.theirs = project, kinds, options, theirs
        # Under -j, each session is a new nox whose command line names it; the parent tells us what was typed.
        shared = os.environ.get(INVOCATION_VARIABLE) if options.no_dependencies and options.report else None
        self._parent = json.loads(shared) if shared else None
        typed = not (options.tags or options.keywords)
        self.named: list[str] = (
            self._parent["named"] if self._parent else list(options.sessions or []) * typed
        )
        self._run = Run(project.output, self._parent["run"]) if self._parent else None
        self.flags = NoxFlags(
            envdir=project.root / options.envdir,
            no_venv=options.force_venv_backend == "none",
            no_install=options.no_install,
            install_only=options.install_only,
            recreate=options.reuse_venv == "never" or options.reuse_existing_virtualenvs is False,
            stop_on_first_error=options.stop_on_first_error,
            download_python=options.download_python != "never",
            parallel=self._parent["parallel"] if self._parent else 1,
        )

    def call(self, session: nox.Session, name: str, entry: str | None) -> None:
        """The body of every session of ours."""
        if isinstance(sys.stdout, io.TextIOWrapper):
            # On Windows a pipe has a legacy encoding, and tests' names and messages may hold any character.
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
        call = Call(self, session, name, entry)
        module = name if name in TOOLS and name not in self.project.meta else "layers"
        # nox sets the root logger to DEBUG, which would show every library's chatter.
        logging.disable(logging.DEBUG)
        try:
            with self._interruptible(), github.commands_paused(self.runs_layers(name)):
                importlib.import_module(f"{__package__}.{module}").run(call)
        except UserError as error:
            call.refuse(str(error))
        except OSError as error:
            call.refuse(f"{error}: check that the disk has room, and that you may write there")
        except SystemExit as leaving:  # After --help.
            if leaving.code:
                raise
        finally:
            logging.disable(logging.NOTSET)
        call.leave()

    def selected(self, session: nox.Session) -> list[str]:
        names: list[str] = self._parent["selected"] if self._parent else internals.selected_names(session)
        return names

    def runs_layers(self, name: str) -> bool:
        return name not in self.theirs and name in {
            *self.project.layers,
            *self.project.meta,
            *META,
            *RUNNING_TOOLS,
        }

    @property
    def run(self) -> Run:
        if self._run is None:
            self._run = Run.begin(self.project.root, self.project.output, Scrubber.of(self.project))
        return self._run

    def is_last(self, session: nox.Session) -> bool:
        return not self._parent and not any(map(self.runs_layers, internals.names_to_come(session)))

    def publish(self, *, final: bool = False, quiet: bool = False) -> Report:
        """Write the report. The final one also prints the summary, and closes the run."""
        final = final and not self._parent
        report = self.run.publish(
            [name for name in self.project.layers if name not in self.theirs], final=final
        )
        if final:
            if not quiet:
                say(summarise(report, os.path.relpath(self.project.output / REPORT, self.project.root)))
            github.publish(report, self.project)
            self.run.end()
            self._run = None
        return report

    def lead(self, selected: list[str], run_sessions: Callable[[], list[str]]) -> str | None:
        """Under ``nox -j``: open the run that the sessions' processes share, and close it after them."""
        count = sum(map(self.runs_layers, selected))
        if not count or self.flags.install_only:
            run_sessions()
            return None
        parallel = min(count, self.options.parallel)
        shared = {"run": self.run.name, "named": self.named, "selected": selected, "parallel": parallel}
        os.environ[INVOCATION_VARIABLE] = json.dumps(shared)
        unfinished = ["nox"]
        try:
            with self._interruptible():
                unfinished = list(filter(self.runs_layers, run_sessions()))
        finally:
            del os.environ[INVOCATION_VARIABLE]
            # A session whose process died before it wrote a record must not leave the report green.
            if unfinished and not any(map(fails, self.publish().layers)):
                record = Record(name=unfinished[0], status="incomplete", reason="it ended without a result")
                self.run.save(self.run.new_folder("nox"), record)
            with github.commands_paused():
                report = self.publish(final=True)
        return "; ".join(report.reasons) or None

    @contextlib.contextmanager
    def _interruptible(self) -> Iterator[None]:
        """Treat a request to end as Ctrl-C, so that children are stopped and the report is written."""
        # A shell's background job ignores SIGINT. Our children would inherit that, and we stop them with it.
        numbers = requests_to_end()
        previous = [signal.signal(number, signal.default_int_handler) for number in numbers]
        if self._parent:
            threading.Thread(target=_end_with_parent, args=[os.getppid()], daemon=True).start()
        try:
            yield
        finally:
            for number, handler in zip(numbers, previous, strict=True):
                signal.signal(number, handler)


def _end_with_parent(parent: int) -> None:
    """nox -j detaches its sessions, so they would outlive its ``kill -9``."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os.kill(os.getpid(), signal.SIGTERM)
