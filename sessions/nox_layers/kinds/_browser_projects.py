"""The keys of a browser layer, and its projects."""

from __future__ import annotations

from typing import Literal

import msgspec
from msgspec.structs import replace

from nox_layers.config.model import Platform, Table
from nox_layers.durations import parse_duration
from nox_layers.errors import UserError
from nox_layers.kinds.server import ServerKeys
from nox_layers.plan.model import Job

DEFAULT = "chromium"


class BrowserProject(Table, frozen=True):
    #: Its tests. Without them it runs the tests that no project claims.
    paths: list[str] = []
    browser: Literal["chromium", "firefox", "webkit"] | None = None
    #: One of Playwright's devices, such as "Pixel 5".
    device: str | None = None
    env: dict[str, str] = {}
    needs_env: list[str | list[str]] = []
    needs_tools: list[str] = []
    needs_docker: bool = False
    platforms: list[Platform] = []


_BUILT_IN = {
    "chromium": BrowserProject(browser="chromium"),
    "mobile-chrome": BrowserProject(browser="chromium", device="Pixel 5"),
    "firefox": BrowserProject(browser="firefox"),
    "webkit": BrowserProject(browser="webkit"),
}


class WebSocketKeys(Table, frozen=True):
    #: By default, true for a server that we start.
    strict: bool | None = None
    #: The field of a JSON frame that a reply shares with its request.
    id_field: str | None = None
    error_field: str = "error"
    reply_timeout: str | float = "5s"

    def __post_init__(self) -> None:
        parse_duration(self.reply_timeout)


class BrowserKeys(ServerKeys, frozen=True):
    projects: dict[str, BrowserProject] = {}
    #: The Chromium to use, in place of Playwright's own or the one on PATH.
    browser_path: str | None = None
    websocket: WebSocketKeys = msgspec.field(default_factory=WebSocketKeys)
    runtime: Literal["host", "docker", "auto"] = "auto"
    #: An image with nox, nox-layers and the browsers, for the docker runtime.
    image: str | None = None


def parts(job: Job, chosen: list[str]) -> list[Job]:
    """A job for each chosen project; with none chosen, for the default and each declared one."""
    declared = job.layer.options(BrowserKeys).projects
    known = sorted({*declared, *_BUILT_IN})
    names = [_known_name(name, known) for name in chosen] or [DEFAULT, *declared]
    names = list(dict.fromkeys(names))
    # Naming the layer names none of its several projects. A manual layer, though, runs only when named.
    named = job.named and bool(chosen or len(names) == 1 or job.layer.manual)
    return [_part(job, name, named=named) for name in names]


def _known_name(name: str, known: list[str]) -> str:
    matches = [name] if name in known else [other for other in known if other.lower() == name.lower()]
    if len(matches) != 1:
        raise UserError(f"{name!r} is not a browser project. Choose from: {', '.join(known)}.")
    return matches[0]


def project_of(job: Job) -> BrowserProject:
    """As declared, over the built-in project of the same name."""
    name = job.part or DEFAULT
    built_in = _BUILT_IN.get(name, _BUILT_IN[DEFAULT])
    declared = job.layer.options(BrowserKeys).projects.get(name, built_in)
    return replace(
        declared, browser=declared.browser or built_in.browser, device=declared.device or built_in.device
    )


def _part(job: Job, name: str, *, named: bool) -> Job:
    """The project's variables and gates become the layer's own, for this job."""
    job = replace(job, part=name, named=named)
    keys, project = job.layer.keys, project_of(job)
    keys = replace(
        keys,
        env=keys.env | project.env,
        needs_env=keys.needs_env + project.needs_env,
        needs_tools=keys.needs_tools + project.needs_tools,
        platforms=project.platforms or keys.platforms,
    )
    return replace(job, layer=replace(job.layer, keys=keys))
