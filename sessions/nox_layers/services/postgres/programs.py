"""Finds PostgreSQL's programs where packagers put them, which is seldom on PATH."""

from __future__ import annotations

import glob
import os
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from nox_layers import system
from nox_layers.errors import UserError

#: The folder to use, or "none" to use no local programs.
VARIABLE = "NOX_LAYERS_POSTGRES_BIN"
OLDEST = 13

_PLACES = (
    "/usr/lib/postgresql/*/bin",
    "/usr/pgsql-*/bin",
    "/usr/libexec/postgresql*",
    "/opt/homebrew/opt/postgresql*/bin",
    "/usr/local/opt/postgresql*/bin",
    "/home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
    "/Applications/Postgres.app/Contents/Versions/*/bin",
    "C:/Program Files/PostgreSQL/*/bin",
)
_INSTALLERS = {
    "apt-get": "sudo apt-get install postgresql",
    "dnf": "sudo dnf install postgresql-server postgresql-contrib",
    "apk": "sudo apk add postgresql postgresql-contrib",
    "pacman": "sudo pacman -S postgresql",
    "brew": "brew install postgresql@17",
    "winget": "winget install PostgreSQL.PostgreSQL.17",
}


def find() -> Path | None:
    """The folder that holds both ``initdb`` and ``postgres``."""
    if chosen := os.environ.get(VARIABLE, "").strip():
        if chosen.lower() == "none":
            return None
        folder = Path(chosen).expanduser().absolute()
        if not _is_complete(folder):
            raise UserError(f"{VARIABLE} is {chosen}, which lacks initdb or postgres: name their folder")
        return folder
    return next(filter(_is_complete, _candidates()), None)


def _candidates() -> Iterator[Path]:
    if on_path := shutil.which("initdb"):
        yield Path(on_path).resolve().parent
    yield from (_prefix() / "bin", _prefix() / "Library" / "bin")
    for place in _PLACES:
        yield from map(Path, sorted(glob.glob(place), key=_version, reverse=True))


def _prefix() -> Path:
    """Where ``install`` puts them. Under root, the server's user cannot enter the home folder."""
    if system.IS_ROOT and not os.environ.get("XDG_CACHE_HOME"):
        return Path("/var/cache/nox-layers/postgres")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "nox-layers", "postgres")


def _version(path: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", path)]


def _is_complete(folder: Path) -> bool:
    return all(shutil.which(name, path=folder) for name in ("initdb", "postgres"))


def install_command() -> str:
    installer = next(filter(shutil.which, _INSTALLERS), "")
    return _INSTALLERS.get(installer, "conda install -c conda-forge postgresql")


def install() -> None:
    """Install from conda-forge, the one source that needs no root and starts no server of its own."""
    import subprocess

    prefix = _prefix()
    conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if conda is None:
        raise UserError(f"PostgreSQL is not installed. Run: {install_command()}")
    command = [conda, "create", "--yes", "--prefix", str(prefix), "--override-channels", "-c", "conda-forge"]
    if subprocess.run([*command, "postgresql"], stdout=sys.stderr, stdin=subprocess.DEVNULL).returncode:
        shutil.rmtree(prefix, ignore_errors=True)
        raise UserError(f"{Path(conda).name} could not install PostgreSQL. Run: {install_command()}")
