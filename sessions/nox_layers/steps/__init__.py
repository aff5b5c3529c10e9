"""The steps that every job passes through on its way to a record."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from nox_layers.config.model import Layer, Project, Table

if TYPE_CHECKING:
    from argparse import ArgumentParser

    from nox_layers.evidence.records import Record
    from nox_layers.plan.model import Gate, Job, Request
    from nox_layers.steps.launch import Launch

Proceed = Callable[["Launch"], "Record"]

#: Modules of this package, each with a ``STEP``, outermost first. A layer's kinds go between the two.
BEFORE_KINDS = ("virtualenv", "build", "isolation", "fixtures", "helpers", "providers")
#: Only for layers that run pytest.
AFTER_KINDS = ("workers",)


class Step:
    """Wraps the steps after it. ``nox -l`` may import its module, so import heavy code inside methods."""

    #: Its keys in a layer's table; read them with ``layer.options(self.keys)``.
    keys: type[Table] | None = None

    #: For a step that a session puts around its jobs: go inside the virtualenv step, not outermost.
    needs_virtualenv = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        """Declare its arguments after ``--``; read them from ``request.options``."""

    def split(self, job: Job, request: Request) -> list[Job]:
        """The jobs to run in place of ``job``."""
        return [job]

    def gate(self, job: Job, request: Request) -> Gate | None:
        """Called before any virtualenv is made, and by ``doctor``."""
        return None

    def packages(self, layer: Layer) -> list[str]:
        """What the layer's virtualenv needs. The project's own pins win."""
        return []

    def bootstrap(self, project: Project, layer: Layer, python: str) -> None:
        """Install what opens the gate, if that needs no root. ``python`` is the layer's interpreter."""

    def run(self, launch: Launch, proceed: Proceed) -> Record:
        """Adjust ``launch``, call ``proceed`` (usually once), and return or amend its record."""
        return proceed(launch)


def load_steps(names: Iterable[str]) -> list[Step]:
    return [importlib.import_module(f"{__name__}.{name}").STEP for name in names]
