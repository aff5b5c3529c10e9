"""Defines the sessions. This is all that ``nox -l`` runs, so their bodies are imported when called."""

import atexit
import functools
import gc
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import nox

from nox_layers.config.model import Layer, Project
from nox_layers.errors import UserError
from nox_layers.kinds import Kind, Kinds
from nox_layers.plan.selection import check_meta
from nox_layers.project import open_project
from nox_layers.sessions import internals
from nox_layers.sessions.catalogue import CHECKS, META, TOOLS


def register_sessions(own_kinds: Iterable[Kind]) -> None:
    # Python's last collections, as nox exits, take about as long as all our discovery.
    atexit.register(gc.freeze)
    internals.add_sessions(functools.partial(_sessions, Kinds(own_kinds)))


def _sessions(kinds: Kinds, theirs: internals.Functions, options: internals.Options) -> internals.Functions:
    try:
        project = open_project(Path(options.noxfile).parent, kinds, asked=options.sessions or ())
        check_meta(project, theirs)
        _refuse_unknown(options.sessions or (), project, theirs)
    except (UserError, OSError) as error:
        print(f"nox-layers: {error}", file=sys.stderr)
        raise SystemExit(2) from None

    @functools.cache
    def invocation() -> Any:
        from nox_layers.sessions.invocation import Invocation

        return Invocation(project, kinds, options, set(theirs))

    def define(name: str, description: str, layer: Layer | None = None) -> Any:
        def session(session: nox.Session, entry: str | None = None) -> None:
            invocation().call(session, name, entry)

        session.__doc__ = description
        python = layer.keys.python if layer else None
        if layer and layer.keys.matrix:
            entries = list(layer.keys.matrix)
            session = nox.parametrize("entry", entries, ids=entries)(session)
        return internals.define(session, name, python=python, tags=_tags(layer), default=name == "fast")

    if (options.parallel or 1) > 1 and not options.list_sessions:
        internals.around_parallel_run(invocation().lead)
    own_meta = {name: f"Runs {', '.join(members)}." for name, members in project.meta.items()}
    others = (
        META
        | own_meta
        | {
            name: text
            for name, text in TOOLS.items()
            if project.groups or name[:5] != "group" or name in (options.sessions or ())
        }
    )
    sessions = {name: define(name, _describe(layer), layer) for name, layer in project.layers.items()}
    return sessions | {name: define(name, description) for name, description in others.items()}


def _refuse_unknown(asked: Iterable[str], project: Project, theirs: Iterable[str]) -> None:
    """nox would refuse it too, but offers no spelling."""
    from nox_layers.errors import nearest

    known = [*project.layers, *project.meta, *META, *TOOLS, *theirs]
    for name in asked:
        if not any(name == one or name.startswith((f"{one}-", f"{one}(", f"{one} (")) for one in known):
            raise UserError(
                f"there is no layer or session {name!r} in {project.root}. {nearest(name, known)}"
            )


def _tags(layer: Layer | None) -> list[str]:
    if layer is None:
        return []
    return ["check" if layer.is_check else "test", *layer.keys.tags]


def _describe(layer: Layer) -> str:
    keys = layer.keys
    if keys.description:
        return keys.description
    if keys.command:
        text = f"Runs {' '.join(keys.command)}"
    elif layer.is_check:
        text = CHECKS[keys.kind or ""]
    else:
        paths = (
            keys.paths if len(keys.paths) < 4 else [*keys.paths[:2], f"{len(keys.paths) - 2} more folders"]
        )
        claims = [f"in {', '.join(paths)}"] * bool(paths) + [f"marked {keys.marker}"] * bool(keys.marker)
        text = "Tests " + " or ".join(claims + ["in no other layer"] * layer.catch_all)
    notes = [*keys.platforms, *(["paid"] if keys.paid else ["manual"] if keys.manual else [])]
    where = f", from {keys.cwd}" if keys.cwd != "." else ""
    return text + where + (f" ({', '.join(notes)})." if notes else ".")
