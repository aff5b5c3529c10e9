"""Runs uv, and finds interpreters with it."""

import functools
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from nox_layers.errors import UserError
from nox_layers.system.processes import Child
from nox_layers.tree import digest, read_cache, write_cache

#: These would send an install to the user's own environment, or let an outdated lock through.
_OVERRULED = frozenset(
    [
        "UV_PYTHON",
        "UV_PROJECT",
        "UV_PROJECT_ENVIRONMENT",
        "UV_SYSTEM_PYTHON",
        "UV_FROZEN",
        "UV_LOCKED",
        "UV_NO_SYNC",
        "UV_NO_DEV",
        "UV_WORKING_DIR",
        "VIRTUAL_ENV",
        "CONDA_PREFIX",
        "PYTHONHOME",
    ]
)


class UvError(UserError):
    pass


@functools.cache
def _program() -> str:
    from uv import find_uv_bin

    return find_uv_bin()


def run_uv(args: Sequence[str | Path], cwd: Path, env: dict[str, str] | None = None) -> str:
    """uv's standard output. A failure carries uv's own words."""
    inherited = {name: value for name, value in os.environ.items() if name not in _OVERRULED}
    command = [_program(), "--color=never", "--no-progress", *map(str, args)]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with Child(command, env=inherited | (env or {}), cwd=cwd, keeps_daemons=True, **pipes) as child:  # type: ignore[arg-type]
        output, errors = (data.decode(errors="replace") for data in child.process.communicate())
    if child.process.returncode:
        words = "\n".join(errors.strip().splitlines()[-30:])
        if required := re.search(r"Required uv version `(.+?)`", words):
            # uv's own advice is about the program on PATH, which is not the one that we run.
            words = f"the project requires uv{required[1]}: install nox with --with 'uv{required[1]}'"
        raise UvError(f"uv {' '.join(command[3:5])} failed:\n{words}")
    return output


def find_python(request: str | None, requires: str | None, cache: Path, *, download: bool) -> str | None:
    """The interpreter for a version, a name or a path; or else one that meets ``requires``."""
    if _is_ours(request, requires):
        return os.path.realpath(getattr(sys, "_base_executable", sys.executable))
    wanted = request or requires or ""
    key = digest([wanted, os.environ.get("PATH"), os.environ.get("PYENV_VERSION")])
    if isinstance(known := read_cache(cache).get(key), str) and os.path.isfile(known):
        return known
    find = ["python", "find", "--system", "--no-project", wanted]
    for commands in [[find], [["python", "install", "--no-bin", wanted], find]][: 1 + download]:
        try:
            found = [run_uv(command, Path.cwd(), {"UV_HTTP_RETRIES": "1"}) for command in commands][
                -1
            ].strip()
        except UvError:
            continue
        write_cache(cache, read_cache(cache) | {key: found})
        return found
    return None


def _is_ours(request: str | None, requires: str | None) -> bool:
    """nox's own interpreter costs nothing to find."""
    version = ".".join(map(str, sys.version_info[:3]))
    if request:
        return sys.implementation.name == "cpython" and matches_version(request, version) is True
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    try:
        return SpecifierSet(requires or "").contains(version)
    except InvalidSpecifier:
        raise UserError(f"requires-python = {requires!r} is not valid: write it as in '>=3.11'") from None


def matches_version(request: str, version: str) -> bool | None:
    """``None`` if the request is not a plain version."""
    if not re.fullmatch(r"[\d.]+", request):
        return None
    return re.match(rf"{re.escape(request)}(?!\d)", version) is not None
