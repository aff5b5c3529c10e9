"""What git says has changed. Paths use ``/`` and start at the folder that was asked about."""

import os
import subprocess
from pathlib import Path

from nox_layers.errors import UserError, nearest

# A git hook exports these, and they would aim every call at the hook's own repository.
_REDIRECTS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")


class GitError(UserError):
    """git could not answer. A caller that can do without the answer runs more instead."""


class UnknownRevision(UserError):
    """A complete repository has no such revision, so it is mistyped."""


def git(folder: Path, *args: str) -> bytes:
    """The output of one git command."""
    env = {name: value for name, value in os.environ.items() if name not in _REDIRECTS}
    try:
        done = subprocess.run(
            ["git", "--no-optional-locks", *args], cwd=folder, env=env, capture_output=True, input=b""
        )
    except OSError as error:
        raise GitError(
            f"cannot run git in {folder}: {error.strerror}; install it, or put it on PATH"
        ) from None
    if done.returncode:
        lines = done.stderr.decode(errors="replace").strip().splitlines() or [
            f"exit status {done.returncode}"
        ]
        cause = next((line for line in lines if line.startswith(("fatal:", "error:"))), lines[0])
        raise GitError(f"git {args[0]} failed in {folder}: {cause.removeprefix('fatal: ')}")
    return done.stdout


def text(folder: Path, *args: str) -> str:
    return os.fsdecode(git(folder, *args)).strip()


def names(folder: Path, *args: str) -> list[str]:
    """The output of a command that ends each name with a zero byte."""
    return os.fsdecode(git(folder, *args)).split("\0")[:-1]


def find(folder: Path, revision: str) -> str | None:
    """The commit that ``revision`` names, if it names one."""
    try:
        return text(folder, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
    except GitError:
        return None


def resolve(folder: Path, revision: str) -> str:
    """The commit that ``revision`` names."""
    if commit := find(folder, revision):
        return commit
    if text(folder, "rev-parse", "--is-shallow-repository") == "true":
        raise GitError(f"this shallow clone lacks {revision!r}: fetch it, or run `git fetch --unshallow`")
    known = text(folder, "for-each-ref", "--format=%(refname:short)").splitlines()
    raise UnknownRevision(f"git knows no revision {revision!r}. {nearest(revision, [*known, 'HEAD'])}")


def fork_point(folder: Path, revision: str) -> str:
    """The commit at which HEAD left ``revision``; ``revision`` itself if no shared history is here."""
    commit = resolve(folder, revision)
    try:
        return text(folder, "merge-base", commit, "HEAD")
    except GitError:
        return commit


def changed_paths(folder: Path, revision: str) -> list[str]:
    """Files that differ from ``revision``: committed, uncommitted, untracked, and both ends of a rename."""
    commit = resolve(folder, revision)
    options = ["--name-only", "--no-renames", "--ignore-submodules=none", "--relative", "-z"]
    tracked = names(folder, "diff", *options, commit, "--")
    untracked = names(folder, "ls-files", "--others", "--exclude-standard", "-z")
    return sorted({*tracked, *untracked})


def content(folder: Path, revision: str, path: str) -> bytes | None:
    """A file as it was at ``revision``, or ``None`` if git cannot show it."""
    try:
        return git(folder, "cat-file", "blob", f"{revision}:./{path}")
    except GitError:
        return None
