"""Opens a project with the keys of every step and kind: where the sessions and the program both start."""

from collections.abc import Collection
from pathlib import Path

from nox_layers.config.loading import load_project
from nox_layers.config.model import Project, Table
from nox_layers.kinds import Kinds
from nox_layers.sessions.catalogue import META, TOOLS
from nox_layers.steps import AFTER_KINDS, BEFORE_KINDS, load_steps


class Vocabulary:
    def __init__(self, kinds: Kinds) -> None:
        self._kinds = kinds
        self.kind_names: Collection[str] = kinds
        # .nox/layers holds our output, so no virtualenv can go there.
        self.reserved: Collection[str] = {*META, *TOOLS, "layers"}

    def tables(self, kinds: Collection[str]) -> list[type[Table]]:
        steps = [*load_steps([*BEFORE_KINDS, *AFTER_KINDS]), *(self._kinds[name] for name in kinds)]
        return [step.keys for step in steps if step.keys]


def open_project(root: Path, kinds: Kinds, asked: Collection[str] = ()) -> Project:
    """``asked`` holds the sessions named on the command line."""
    return load_project(root, Vocabulary(kinds), asked)
