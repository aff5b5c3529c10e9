"""What a session's function gets in place of nox's own session object."""

from argparse import ArgumentParser
from collections.abc import Sequence
from typing import Any

from nox_layers.config.model import Project
from nox_layers.evidence.records import Report
from nox_layers.kinds import Kinds
from nox_layers.plan.model import Job, Request
from nox_layers.steps import Step


class Call:
    """One call of one of our sessions. Raise ``UserError`` to fail it with a message."""

    project: Project
    kinds: Kinds
    name: str
    #: Everything after ``--``.
    args: list[str]
    #: The name of every session in the noxfile, the user's own included.
    session_names: list[str]

    def parser(self) -> ArgumentParser:
        """An empty parser that answers ``--help`` and raises ``UserError``."""
        raise NotImplementedError

    def jobs(self, name: str) -> list[Job]:
        """The jobs of a layer or a meta-session."""
        raise NotImplementedError

    def request(self, jobs: list[Job], parser: ArgumentParser | None = None, **fields: Any) -> Request:
        """Parse ``args`` with ``parser`` and the arguments of the jobs' steps and kinds."""
        raise NotImplementedError

    def run(self, request: Request, around: Sequence[Step] = (), conclude: Any = None) -> Report:
        """Run the jobs, each inside the steps ``around``, write report.json and print the summary.

        ``conclude(records, run_folder)`` may return more records, such as a coverage floor.
        The session fails once its function returns if its last run was red.
        """
        raise NotImplementedError
