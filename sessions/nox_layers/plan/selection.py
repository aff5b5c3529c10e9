"""Which jobs a layer's or a meta-session's name stands for."""

from collections.abc import Callable, Collection

from nox_layers import system
from nox_layers.config.model import SECTION, Layer, Project
from nox_layers.config.validation import ConfigError
from nox_layers.errors import nearest
from nox_layers.plan.model import Job

BUILT_IN = ("fast", "check", "full", "release", "platform")


def runs_here(layer: Layer) -> bool:
    return not layer.keys.platforms or system.NAME in layer.keys.platforms


def jobs_of(layer: Layer) -> list[Job]:
    python = layer.keys.python
    pythons: list[str | None] = [*python] if isinstance(python, list) and python else [None]
    entries: list[str | None] = [*layer.keys.matrix] or [None]
    return [Job(layer=layer, python=version, entry=entry) for version in pythons for entry in entries]


def members(
    project: Project,
    name: str,
    needs_service: Callable[[Layer], bool],
    own_sessions: Collection[str],
    seen: set[str] | None = None,
) -> list[str]:
    """The layers, jobs and users' sessions in a meta-session, in order, each once."""
    seen = set() if seen is None else seen
    if name in seen:
        return []
    seen.add(name)
    if name in own_sessions:
        return [name]
    if name in project.meta:
        names = project.meta[name]
    elif name == "check":
        before, after = (
            [n for n in names if n in {*project.layers, *own_sessions}]
            for names in (["fmt", "typecheck"], ["lint"])
        )
        names = [*before, "fast", *after]
    elif name in BUILT_IN:
        rules: dict[str, Callable[[Layer], bool]] = {
            "fast": lambda layer: not layer.is_check and not needs_service(layer),
            "platform": lambda layer: system.NAME in layer.keys.platforms,
        }
        wanted = rules.get(name, lambda layer: True)
        usual = [layer for layer in project.layers.values() if not layer.manual]
        taken = list(filter(wanted, usual))
        if name == "fast" and not any(layer.runs_pytest for layer in taken):
            # Many apps' whole suite needs a database, and `check` must not pass without running it.
            taken = [layer for layer in usual if layer in taken or layer.catch_all]
        names = [layer.name for layer in taken]
    else:
        return [name]
    return [
        inner for member in names for inner in members(project, member, needs_service, own_sessions, seen)
    ]


def check_meta(project: Project, own_sessions: Collection[str]) -> None:
    """Refuse a meta-session that names nothing known, or that holds itself."""
    file = project.root / "pyproject.toml"
    jobs = [job.session for layer in project.layers.values() for job in jobs_of(layer)]
    known = {*project.layers, *jobs, *project.meta, *BUILT_IN, *own_sessions}
    inside = {"check": ["fast"]} | project.meta
    sound: set[str] = set()

    def visit(name: str, trail: tuple[str, ...]) -> None:
        where = f"{SECTION}.meta.{name}"
        if name in trail:
            cycle = " -> ".join([*trail[trail.index(name) :], name])
            raise ConfigError(file, where, f"meta-sessions form a cycle, {cycle}: take one out of the other")
        if len(trail) > 32:
            raise ConfigError(file, where, "meta-sessions nest more than 32 deep: list the layers directly")
        for member in inside.get(name, []):
            if member not in known:
                raise ConfigError(file, where, f"there is no layer {member!r}. {nearest(member, known)}")
            if member not in sound:
                visit(member, (*trail, name))
        sound.add(name)

    for name in project.meta:
        if name in project.layers:
            raise ConfigError(file, f"{SECTION}.meta.{name}", "a layer has that name: choose a new one")
        visit(name, ())
