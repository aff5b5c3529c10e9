"""Where CI can get nox-layers. It is on no index, so its bare name could install a stranger's package."""

import json
import os
import re
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from nox_layers.config.reading import read_text, read_toml
from nox_layers.impact import git

_NAME = r"nox[-_.]layers"


def own_source(root: Path, repository: Path) -> str | None:
    """An address, or a path from ``root``: as the project declares it, or as it is installed."""
    text = "\n".join(read_text(root / name) for name in ("pyproject.toml", "noxfile.py"))
    pyproject = read_toml(root / "pyproject.toml")
    if re.fullmatch(_NAME, pyproject.get("project", {}).get("name", "")):
        return "."
    declared = re.search(rf"""["']{_NAME} *@ *([^\s"';]+)""", text, re.IGNORECASE)
    sources = pyproject.get("tool", {}).get("uv", {}).get("sources", {})
    tables = (
        table for name, table in sources.items() if re.fullmatch(_NAME, name) and isinstance(table, dict)
    )
    for address in (declared and declared[1], *(_from_uv(table, root) for table in tables), _as_installed()):
        if address and (source := _reachable(address, root, repository)):
            return source
    return None


def _from_uv(table: dict[str, Any], root: Path) -> str | None:
    if "git" in table:
        ref = table.get("rev") or table.get("tag") or table.get("branch")
        return _git_address(table["git"], ref, table.get("subdirectory"))
    return (root / table["path"]).resolve().as_uri() if "path" in table else table.get("url")


def _as_installed() -> str | None:
    try:
        origin = json.loads(metadata.distribution("nox-layers").read_text("direct_url.json") or "{}")
    except metadata.PackageNotFoundError:
        return None
    if "vcs_info" in origin:
        return _git_address(origin["url"], origin["vcs_info"]["commit_id"], origin.get("subdirectory"))
    address: str | None = origin.get("url")
    return address


def _git_address(url: str, ref: str | None, subdirectory: str | None = None) -> str:
    url = re.sub(r"^(?:git\+)?(?:ssh://)?git@([^:/]+)[:/]", r"https://\1/", url).removeprefix("git+")
    return f"git+{url}{f'@{ref}' if ref else ''}{f'#subdirectory={subdirectory}' if subdirectory else ''}"


def _reachable(address: str, root: Path, repository: Path) -> str | None:
    parts = urlsplit(address)
    if parts.scheme in ("https", "git+https"):
        # A password in the address must not be committed.
        return f"nox-layers @ {parts._replace(netloc=parts.netloc.rpartition('@')[2]).geturl()}"
    if parts.scheme != "file":
        return None
    path = Path(url2pathname(parts.path)).resolve()
    if path.is_relative_to(repository):
        return f"./{Path(os.path.relpath(path, root)).as_posix()}"
    try:
        remote, commit = git.text(path, "remote", "get-url", "origin"), git.text(path, "rev-parse", "HEAD")
    except git.GitError:
        return None
    is_own_clone = (path / ".git").exists()
    return _reachable(_git_address(remote, commit), root, repository) if is_own_clone else None
