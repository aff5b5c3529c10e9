"""What a session asks for, and the jobs that come of it."""

from typing import Any

import msgspec

from nox_layers.config.model import Layer


class Gate(msgspec.Struct, frozen=True):
    """A closed gate: a need is absent. A need that is there but broken raises ``UserError``."""

    reason: str
    remedy: str


class Job(msgspec.Struct, frozen=True, kw_only=True):
    """One run of a layer, which gets one record."""

    layer: Layer
    python: str | None = None
    #: A key of the layer's ``matrix``.
    entry: str | None = None
    #: Set by a kind that runs a layer in parts which share a virtualenv, such as browser projects.
    part: str | None = None
    #: Named on the command line, so it may be manual, and not running it is a failure.
    named: bool = False

    @property
    def session(self) -> str:
        """The name that ``nox -s`` takes."""
        python = f"-{self.python}" if self.python else ""
        return f"{self.layer.name}{python}{f'({self.entry})' if self.entry else ''}"

    @property
    def name(self) -> str:
        """The name in the report."""
        return f"{self.session}[{self.part}]" if self.part else self.session


class Request(msgspec.Struct, frozen=True, kw_only=True):
    jobs: list[Job]
    #: A job that is gated or empty fails the run.
    strict: bool = False
    #: Test the built wheel, in virtualenvs apart from the usual ones.
    wheel: bool = False
    #: Made by a meta-session or a tool, not by a layer's own session.
    meta: bool = False
    #: The values of the arguments after ``--`` that are ours, by their argparse ``dest``.
    options: dict[str, Any] = {}
    #: The other arguments after ``--``.
    args: list[str] = []


def file_name(name: str) -> str:
    """A job's name as one path component."""
    return "".join(c if c.isalnum() or c in "._-" else "-" for c in name.rstrip(")]"))
