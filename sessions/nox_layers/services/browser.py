"""Finds a browser to drive, and an ffmpeg to make videos with."""

from __future__ import annotations

import functools
import json
import os
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from nox_layers.system.places import Home
from nox_layers.system.processes import command_line

_SHELLS = ("chromium-headless-shell", "chrome-headless-shell")
_WINDOWED = ("chromium", "chromium-browser", "google-chrome-stable", "google-chrome", "chrome")
_FIND_PACKAGE = "import importlib.util as u; s = u.find_spec('playwright'); print(s.origin if s else '')"


def chromium_on_path(env: Mapping[str, str], *, headed: bool) -> str | None:
    """The headless shell if it will do, as it opens a page several times faster."""
    names = _WINDOWED if headed else _SHELLS + _WINDOWED
    return next(filter(None, (shutil.which(name, path=env.get("PATH")) for name in names)), None)


def may_have_own(browser: str, env: Mapping[str, str]) -> bool:
    """Whether any version of Playwright has installed it. Which version counts, only the virtualenv knows."""
    return _registry(env) is None or any(_downloads(f"{browser}*", env))


def has_own(browser: str, env: Mapping[str, str], python: str, *, headed: bool) -> bool:
    """Whether the Playwright of ``python`` has installed the build that it wants."""
    if not may_have_own(browser, env):
        return False
    package = _driver_package(python)
    if not (package / "browsers.json").exists():
        return False
    builds = {
        build["name"]: build for build in json.loads((package / "browsers.json").read_bytes())["browsers"]
    }
    shell = f"{browser}-headless-shell"
    name = shell if shell in builds and not headed else browser
    prefix, registry = name.replace("-", "_"), _registry(env) or package / ".local-browsers"
    patterns = [f"{prefix}-{builds[name]['revision']}"]
    patterns += [f"{prefix}_*_special-{old}" for old in builds[name].get("revisionOverrides", {}).values()]
    return any(any(registry.glob(f"{pattern}/INSTALLATION_COMPLETE")) for pattern in patterns)


def ffmpeg(env: Mapping[str, str]) -> str | None:
    own = (program for folder in _downloads("ffmpeg*", env) for program in folder.glob("ffmpeg-*"))
    return next(map(str, own), None) or shutil.which("ffmpeg", path=env.get("PATH"))


def viewer_command(python: str, trace: Path, root: Path, *, own_browser: bool) -> str:
    """What opens a trace, typed in ``root``. Lacking Playwright's Chromium, it uses the user's browser."""
    program, file = (str(p.relative_to(root) if p.is_relative_to(root) else p) for p in (Path(python), trace))
    words = [program, "-m", "playwright", "show-trace", *([] if own_browser else ["--port", "0"]), file]
    return command_line(words)


@functools.cache
def _driver_package(python: str) -> Path:
    origin = subprocess.run([python, "-c", _FIND_PACKAGE], capture_output=True, check=False).stdout.strip()
    return Path(os.fsdecode(origin)).parent / "driver" / "package"


def _downloads(pattern: str, env: Mapping[str, str]) -> list[Path]:
    registry = _registry(env)
    return [mark.parent for mark in registry.glob(f"{pattern}/INSTALLATION_COMPLETE")] if registry else []


def _registry(env: Mapping[str, str]) -> Path | None:
    """Where Playwright keeps its browsers; ``None`` for inside its own package."""
    if configured := env.get("PLAYWRIGHT_BROWSERS_PATH"):
        return None if configured == "0" else Path(configured)
    return Path(Home(env).cache, "ms-playwright")
