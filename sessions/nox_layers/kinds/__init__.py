"""Kinds: what a layer needs beyond a virtualenv. Each module here holds one, as ``KIND``.

A layer has a kind through its name or its ``kind`` key, and any others through ``services``.
"""

import importlib
import os
from collections.abc import Iterable, Iterator, Mapping

from nox_layers.config.model import Layer
from nox_layers.steps import AFTER_KINDS, BEFORE_KINDS, Step, load_steps


class Kind(Step):
    """A step that only the layers which ask for it pass through."""

    name: str
    #: Its layers start something, so ``fast`` leaves them out.
    is_service: bool = True
    #: It settles the job in nox's process, so no virtualenv is made and no other step runs.
    in_process: bool = False


class Kinds(Mapping[str, Kind]):
    """Ours, each imported on first use, and the user's, which win."""

    def __init__(self, own: Iterable[Kind] = ()) -> None:
        self._own = {kind.name: kind for kind in own}

    def __iter__(self) -> Iterator[str]:
        files = (name for name in os.listdir(__path__[0]) if name.endswith(".py") and name[0] != "_")
        return iter(sorted({name[:-3].replace("_", "-") for name in files} | set(self._own)))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __contains__(self, name: object) -> bool:
        return name in list(self)

    def __getitem__(self, name: str) -> Kind:
        if name in self._own:
            return self._own[name]
        if name not in self:
            raise KeyError(name)
        kind: Kind = importlib.import_module(f"{__name__}.{name.replace('-', '_')}").KIND
        return kind


def steps_for(layer: Layer, kinds: Kinds) -> list[Step]:
    """All that a layer's jobs pass through, outermost first."""
    own = [kinds[name] for name in layer.kinds]
    if own and own[-1].in_process and not layer.keys.command:
        return [own[-1]]
    return [*load_steps(BEFORE_KINDS), *own, *load_steps(AFTER_KINDS if layer.runs_pytest else ())]
