"""GitHub workflows and composite actions: every action is pinned, and every session exists."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import yaml

from nox_layers.validators.commands import Sessions, named_sessions
from nox_layers.validators.problems import Malformed, Problem, items, members, parse_yaml, read_text, scalar

_EXPRESSION = re.compile(r"\$\{\{\s*matrix\.([\w-]+)\s*\}\}")
_VARIABLE = re.compile(r"\$\{?(?:env:)?(\w+)\}?")


def is_workflow(name: str) -> bool:
    """Whether GitHub reads this file, given from the repository's root."""
    return bool(re.fullmatch(r"\.github/workflows/[^/]+\.ya?ml|(.*/)?action\.ya?ml", name))


class Unpinned(Problem):
    """It breaks a rule that not every project has chosen."""


def check_workflow(file: Path, root: Path, sessions: Sessions) -> Iterator[Problem]:
    top = members(parse_yaml(read_text(file)))
    jobs = [members(job) for job in members(top.get("jobs")).values()]
    if runs := members(top.get("runs")):
        jobs.append(runs)
        if scalar(runs.get("image")).startswith("docker://"):
            yield from _check_pin(runs["image"])
    # Other tools have files named action.yml too.
    if not jobs and (file.stem != "action" or file.parent.name == "workflows"):
        raise Malformed(1, "has no `jobs`, so GitHub cannot run it: add some, or delete the file")
    for job in jobs:
        yield from _check_pin(job.get("uses"))
        for node in items(job.get("steps")):
            # A pasted no-break space makes `uses: x` one word, which would otherwise pass unseen.
            if not (step := members(node)):
                yield Problem(
                    node.start_mark.line + 1, "this step has no keys: look for an odd space after a colon"
                )
            yield from _check_pin(step.get("uses"))
            if "run" in step and not _has_other_noxfile(root, step, job, top):
                yield from _check_sessions(step, job, top, sessions)


def _check_pin(node: yaml.Node | None) -> Iterator[Problem]:
    uses = scalar(node).strip()
    if node is None or uses.startswith(("./", "$/")):
        return
    line = node.start_mark.line + 1
    if uses.startswith("docker://"):
        if not re.search(r"@sha256:[0-9a-f]{64}$", uses):
            yield Unpinned(line, f"{uses} is not pinned: add the image's @sha256: digest")
    elif not re.fullmatch(r"[^@\s]+@[0-9a-fA-F]{40}", uses):
        action, _, ref = uses.partition("@")
        repository = "/".join(action.split("/")[:2])
        yield Unpinned(
            line,
            f"{uses} is not pinned: put the full commit after the @ "
            f"(git ls-remote https://github.com/{repository} '{ref or 'HEAD'}*')",
        )


def _has_other_noxfile(root: Path, step: dict[str, yaml.Node], *outer: dict[str, yaml.Node]) -> bool:
    scopes = [step, *(members(members(scope.get("defaults")).get("run")) for scope in outer)]
    folder = next(
        (scalar(scope["working-directory"]) for scope in scopes if "working-directory" in scope), "."
    )
    return os.path.isfile(root / folder / "noxfile.py") and (root / folder).resolve() != root.resolve()


def _check_sessions(
    step: dict[str, yaml.Node], job: dict[str, yaml.Node], top: dict[str, yaml.Node], sessions: Sessions
) -> Iterator[Problem]:
    env = members(top.get("env")) | members(job.get("env")) | members(step.get("env"))
    matrix = members(members(job.get("strategy")).get("matrix"))

    def check(name: str, line: int) -> Iterator[Problem]:
        if (variable := _VARIABLE.fullmatch(name)) and variable[1] in env:
            name, line = scalar(env[variable[1]]), env[variable[1]].start_mark.line + 1
        if expression := _EXPRESSION.fullmatch(name):
            included = [members(entry).get(expression[1]) for entry in items(matrix.get("include"))]
            for node in filter(None, [*items(matrix.get(expression[1])), *included]):
                yield from check_list(scalar(node), node.start_mark.line + 1)
        else:
            yield from check_list(name, line)

    def check_list(names: str, line: int) -> Iterator[Problem]:
        for name in [names] if "(" in names or "$" in names else re.split(r"[,\s]+", names):
            yield from sessions.check(name, line)

    run = step["run"]
    first = run.start_mark.line + (2 if getattr(run, "style", None) in ("|", ">") else 1)
    for offset, name in named_sessions(scalar(run)):
        yield from check(name, first + offset)
    if "NOXSESSION" in env:
        yield from check("$NOXSESSION", first)
