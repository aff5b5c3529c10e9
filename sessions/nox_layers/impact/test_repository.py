"""``tests/`` as a git repository of its own, which the product's repository ignores."""

import os
import shlex
from pathlib import Path

from nox_layers.errors import UserError
from nox_layers.impact import git

FOLDER = "tests"
MAIN = "main"


def exists(root: Path) -> bool:
    return os.path.lexists(root / FOLDER / ".git")


def matching_branch(source_branch: str) -> str:
    return MAIN if source_branch == MAIN else f"source-{source_branch.replace('/', '-')}"


def check_branches(root: Path) -> None:
    """Refuse to run one branch's tests against another branch's source."""
    if not exists(root):
        return
    source, actual = _branch(root), _branch(root / FOLDER)
    # A detached source, as in CI or a bisection, has no branch to match.
    if source is None or actual == (wanted := matching_branch(source)) or source == actual == "master":
        return

    if git.text(root, "ls-files", "--", FOLDER) == FOLDER:
        return  # A submodule: the product's commit already pins the tests.
    if git.find(root / FOLDER, f"refs/heads/{wanted}"):
        switch = [wanted]
    else:
        switch = ["-c", wanted, *_start(root / FOLDER)]
    raise UserError(
        f"the source is on branch {source}, but {FOLDER}/ is on {actual or 'no branch'}, not {wanted}: "
        f"run `{shlex.join(['git', '-C', FOLDER, 'switch', *switch])}`"
    )


def link(root: Path, worktree: Path) -> str:
    """Give another worktree of the product a test worktree. Returns what was done."""
    tests, target = root / FOLDER, worktree / FOLDER
    if not exists(root):
        raise UserError(f"{tests} is not a git repository of its own: run this where {FOLDER}/.git is")
    if not worktree.is_dir() or _repository(worktree) != _repository(root):
        raise UserError(f"{worktree} is not a worktree of this project: make it with `git worktree add`")
    if (source := _branch(worktree)) is None:
        raise UserError(f"{worktree} is on no branch: switch it to one, so that the tests can match it")
    wanted = matching_branch(source)
    if exists(worktree) and _repository(target) == _repository(tests):
        check_branches(worktree)
        return f"{target} is already on {wanted}"
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise UserError(f"{target} already exists: move it away, then link again")
    # A test worktree whose source worktree was removed still holds its branch and its path.
    for entry in git.text(tests, "worktree", "list", "--porcelain").split("\n\n"):
        first, *facts = entry.splitlines()
        old = Path(first.removeprefix("worktree "))
        if (f"branch refs/heads/{wanted}" in facts or old == target.resolve()) and not old.exists():
            git.git(tests, "worktree", "remove", str(old))
    if git.find(tests, f"refs/heads/{wanted}"):
        git.git(tests, "worktree", "add", str(target), wanted)
    else:
        git.git(tests, "worktree", "add", "-b", wanted, str(target), *_start(tests))
    return f"{target} is now on {wanted}"


def matching_revision(root: Path, revision: str) -> str | None:
    """The test repository's counterpart of one of the product's revisions, if it has one."""
    if revision == "HEAD":
        return git.find(root / FOLDER, revision)
    name = git.text(root, "rev-parse", "--symbolic-full-name", revision)
    if name.startswith("refs/remotes/"):
        branch = name.split("/", 3)[-1]
    elif name.startswith("refs/heads/"):
        branch = name.split("/", 2)[-1]
    else:
        return git.find(root / FOLDER, name) if name else None
    return git.find(root / FOLDER, matching_branch(branch)) or git.find(root / FOLDER, branch)


def _start(tests: Path) -> list[str]:
    """Where a new test branch begins."""
    return [MAIN] if git.find(tests, f"refs/heads/{MAIN}") else []


def _repository(folder: Path) -> Path | None:
    try:
        return (folder / git.text(folder, "rev-parse", "--git-common-dir")).resolve()
    except git.GitError:
        return None


def _branch(folder: Path) -> str | None:
    try:
        return git.text(folder, "branch", "--show-current") or None
    except git.GitError:
        return None
