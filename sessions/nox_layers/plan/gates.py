"""The gates that any layer can have. Steps and kinds add their own."""

import os
import shutil
from collections.abc import Mapping

from nox_layers.config.model import any_of
from nox_layers.plan.model import Gate, Job
from nox_layers.plan.selection import runs_here

#: Programs that no virtualenv provides or serves.
OTHER_TOOLCHAINS = frozenset(
    ["bun", "cargo", "deno", "dotnet", "go", "gradle", "mvn", "node", "npm", "npx", "pnpm", "swift", "yarn"]
)


def not_asked_for(job: Job) -> Gate | None:
    """Why a session that did not name this job leaves it out."""
    if job.named:
        return None
    if not runs_here(job.layer):
        return _other_platform(job)
    if job.layer.manual:
        why = "paid" if job.layer.keys.paid else "manual"
        return Gate(f"{why}, so it runs only when named", f"nox -s {job.layer.name}")
    return None


def closed_gate(job: Job, environ: Mapping[str, str] = os.environ) -> Gate | None:
    keys = job.layer.keys
    if not runs_here(job.layer):
        return _other_platform(job)
    toolchains = [command[0] for command in [keys.command] if command and command[0] in OTHER_TOOLCHAINS]
    return missing_needs(keys.needs_env, [*keys.needs_tools, *toolchains], environ)


def missing_needs(
    needs_env: list[str | list[str]], needs_tools: list[str], environ: Mapping[str, str] = os.environ
) -> Gate | None:
    choices = any_of(needs_env)
    unset = [
        " or ".join(names) for names in choices if not any(environ.get(name, "").strip() for name in names)
    ]
    absent = [tool for tool in dict.fromkeys(needs_tools) if not shutil.which(tool, path=environ.get("PATH"))]
    reasons = [f"{names} is not set" for names in unset] + [f"{tool} is not on PATH" for tool in absent]
    remedies = [f"set {names}" for names in unset] + [f"install {tool}" for tool in absent]
    return Gate(", ".join(reasons), ", and ".join(remedies)) if reasons else None


def _other_platform(job: Job) -> Gate:
    platforms = " or ".join(job.layer.keys.platforms)
    return Gate(f"made for {platforms}", f"run it on {platforms}")
