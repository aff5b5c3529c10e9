"""Layers that drive a browser, one job for each browser project."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from nox_layers import system
from nox_layers.config.model import Layer, Project
from nox_layers.durations import parse_duration
from nox_layers.errors import UserError
from nox_layers.kinds import Kind, server
from nox_layers.kinds._browser_projects import DEFAULT, BrowserKeys, parts, project_of
from nox_layers.plan.model import Gate, Job, Request

if TYPE_CHECKING:
    from argparse import ArgumentParser

    from nox_layers.evidence.records import Record
    from nox_layers.kinds._browser_image import Runtime
    from nox_layers.steps import Proceed
    from nox_layers.steps.launch import Launch

#: A worker with its driver, browser and a small server.
_WORKER_MEMORY = 600 << 20


class E2E(Kind):
    name = "e2e"
    keys = BrowserKeys

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("--project", action="append", metavar="NAME", help="run this browser project; may repeat")
        add("--shards", type=_count, metavar="N", help="run N processes, each with a browser and a server")
        add("--headed", action="store_true", help="show the browser")
        add("--ui", action="store_true", help="step through the tests in Playwright's inspector")
        add("--runtime", choices=["host", "docker", "auto"], help="run here or in the layer's image")

    def split(self, job: Job, request: Request) -> list[Job]:
        if not job.layer.runs_pytest:
            return [job]
        return parts(job, request.options.get("project") or [])

    def packages(self, layer: Layer) -> list[str]:
        return ["playwright", "pytest-playwright"] if layer.runs_pytest else []

    def gate(self, job: Job, request: Request) -> Gate | None:
        from nox_layers.services import browser

        if not job.layer.runs_pytest or _runtime(job, request).in_image:
            return None
        project, headed = project_of(job), _is_headed(request)
        if project.needs_docker and (closed := _containers().gate(job, request)):
            return closed
        if headed and system.USES_X and not any(map(os.getenv, ("DISPLAY", "WAYLAND_DISPLAY"))):
            return Gate("no display to show the browser on", "set DISPLAY, or leave out --headed and --ui")
        if _installed_chromium(job, headed=headed) or browser.may_have_own(str(project.browser), _env(job)):
            return None
        return _no_browser(job)

    def bootstrap(self, project: Project, layer: Layer, python: str) -> None:
        import subprocess

        jobs = self.split(Job(layer=layer), Request(jobs=[])) if layer.runs_pytest else []
        wanted = {str(project_of(job).browser) for job in jobs if not _installed_chromium(job, headed=False)}
        command = [python, "-m", "playwright", "install", *sorted(wanted)]
        if wanted and subprocess.run(command, check=False).returncode:
            raise UserError(f"Playwright could not download its browsers: run {' '.join(command)}")

    def run(self, launch: Launch, proceed: Proceed) -> Record:
        from nox_layers.kinds import _browser_image

        job, runtime = launch.job, _runtime(launch.job, launch.request)
        if runtime.why:
            runtime.announce(launch)
        record = _browser_image.run(launch, runtime) if runtime.in_image else _run_here(launch, proceed)
        claims = any(project.paths for project in job.layer.options(BrowserKeys).projects.values())
        found_none = record.status == "empty" and not (record.counts.skipped or launch.request.args)
        if found_none and claims and job.part and not _is_chosen(launch):
            record.status, record.remedy = "not-selected", None
            record.reason = "other projects claim every test"
        return record


def _run_here(launch: Launch, proceed: Proceed) -> Record:
    if launch.layer.runs_pytest:
        if closed := _drive_browser(launch):
            return launch.record("gated", closed.reason, closed.remedy)
        _pick_tests(launch)
        _size_workers(launch)
        if project_of(launch.job).needs_docker:
            return _containers().run(launch, lambda inner: server.with_server(inner, proceed))
    return server.with_server(launch, proceed)


def _count(text: str) -> int:
    from argparse import ArgumentTypeError

    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(
            "write a number of processes, as in --shards 4; for a part of the tests, --shard 1/4"
        )
    return int(text)


def _is_chosen(launch: Launch) -> bool:
    """The user asked for this project, rather than getting the default."""
    declared = launch.layer.options(BrowserKeys).projects
    return bool(launch.request.options.get("project")) or launch.job.part in declared


def _is_headed(request: Request) -> bool:
    return bool(request.options.get("headed")) or _inspects(request)


def _inspects(request: Request) -> bool:
    """Playwright's own switch for the inspector does as --ui does."""
    return bool(request.options.get("ui")) or os.environ.get("PWDEBUG", "") not in (
        "",
        "0",
        "false",
        "console",
    )


def _env(job: Job) -> dict[str, str]:
    return dict(os.environ) | job.layer.keys.env


def _containers() -> Kind:
    from nox_layers.kinds.containers import KIND

    return KIND


def _runtime(job: Job, request: Request) -> Runtime:
    from nox_layers.kinds._browser_image import choose

    obstacle = None
    if _is_headed(request):
        obstacle = "the browser is to be shown"
    elif request.meta:
        obstacle = f"only `nox -s {job.session}` itself uses the image"
    elif job.layer.runs_pytest and project_of(job).needs_docker:
        obstacle = "the project needs this machine's Docker"
    return choose(job.layer, request.options.get("runtime"), obstacle)


def _configured_chromium(job: Job) -> str | None:
    from nox_layers.system.processes import find_program

    variable = "NOX_LAYERS_BROWSER_PATH"
    setting = _env(job).get(variable) or job.layer.options(BrowserKeys).browser_path
    if not setting or project_of(job).browser != "chromium":
        return None
    if program := find_program(os.path.expanduser(setting), os.environ, job.layer.folder):
        return program
    raise UserError(f"{setting} is not a program: correct or remove browser-path, or {variable}")


def _installed_chromium(job: Job, *, headed: bool) -> str | None:
    """One that Playwright did not download."""
    from nox_layers.services.browser import chromium_on_path

    if project_of(job).browser != "chromium":
        return None
    return _configured_chromium(job) or chromium_on_path(os.environ, headed=headed)


def _no_browser(job: Job) -> Gate:
    name = project_of(job).browser
    remedy = f"run nox -s bootstrap -- {job.layer.name} (which runs playwright install {name})"
    if name == DEFAULT:
        remedy += ", or put chromium on PATH"
    elif job.part not in job.layer.options(BrowserKeys).projects:
        remedy = f"add projects.{job.part} = {{}} to the layer and {remedy}"
    return Gate(f"no {name} browser", remedy)


def _drive_browser(launch: Launch) -> Gate | None:
    from nox_layers.services import browser

    job, keys, headed = launch.job, launch.layer.options(BrowserKeys), _is_headed(launch.request)
    project, env = project_of(job), _env(job)
    name, executables = str(project.browser), {}
    for shown in (False, True):
        is_own = not _configured_chromium(job) and browser.has_own(
            name, env, launch.virtualenv.python, headed=shown
        )
        executables[shown] = None if is_own else _installed_chromium(job, headed=shown)
        if shown == headed and not (is_own or executables[shown]):
            return _no_browser(job)
    rules, is_ours = keys.websocket, bool(keys.serve) and not server.shared_url(launch)
    launch.plugins["nox_layers.plugin.browser.hooks"] = {
        "browser": name,
        "device": project.device,
        "is_chosen": _is_chosen(launch),
        "headed": headed,
        "executable": executables[False],
        "headed_executable": executables[True],
        # Linux's headless shell, which is also what Playwright's own is, uses no graphics card.
        "draws_in_software": system.NAME == "linux"
        and "headless" in Path(executables[False] or "headless").name,
        "ffmpeg": browser.ffmpeg(env),
        "websocket": {
            "strict": is_ours if rules.strict is None else rules.strict,
            "id_field": rules.id_field,
            "error_field": rules.error_field,
            "reply_timeout": parse_duration(rules.reply_timeout),
        },
    }
    if _inspects(launch.request):
        launch.env["PWDEBUG"] = "1"
        launch.args.insert(0, "--capture=no")
    if launch.virtualenv.has("pytest-playwright-asyncio"):  # The two refuse to load together.
        launch.args.insert(0, "-pno:playwright")
    return None


def _pick_tests(launch: Launch) -> None:
    layer = launch.layer
    paths = {
        name: [os.path.normpath(layer.folder / path) for path in project.paths]
        for name, project in layer.options(BrowserKeys).projects.items()
    }
    claimed = [path for owned in paths.values() for path in owned]
    if missing := [path for path in claimed if not os.path.exists(path)]:
        raise UserError(f"{missing[0]} does not exist: correct the paths in {layer.name}'s projects")
    if claimed:
        mine = paths.get(str(launch.job.part), [])
        launch.plugins["nox_layers.plugin.browser.projects"] = {"paths": mine, "claimed": claimed}


def _size_workers(launch: Launch) -> None:
    from nox_layers.system.sizing import free_memory
    from nox_layers.terminal import say

    options = launch.request.options
    launch.steer_workers(memory=_WORKER_MEMORY)
    if _inspects(launch.request) or (_is_headed(launch.request) and not options.get("shards")):
        launch.steer_workers(limit=1)
    elif asked := options.get("shards"):
        free = free_memory() // max(1, launch.flags.parallel)
        count = max(1, min(asked, free // _WORKER_MEMORY))
        if count < asked:
            each = f"each needs {_WORKER_MEMORY >> 20} MB, and {free >> 20} MB are free"
            say(f"{launch.job.name}: --shards {asked} is capped at {count}: {each}")
        launch.request = replace(launch.request, options=options | {"workers": count})


KIND = E2E()
