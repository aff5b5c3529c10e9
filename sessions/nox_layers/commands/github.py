"""``nox-layers init --github``: a workflow that runs whatever ``nox -s matrix`` lists."""

import hashlib
import json
import os
import re
from pathlib import Path

import jinja2
import msgspec

from nox_layers.commands.own_source import own_source
from nox_layers.config.model import Layer, Project
from nox_layers.config.writing import add_to_layers
from nox_layers.impact import git
from nox_layers.kinds import Kinds, actions, steps_for
from nox_layers.plan.model import Job, Request
from nox_layers.plan.selection import jobs_of
from nox_layers.plan.trust import has_earned_trust
from nox_layers.system.files import write_atomically
from nox_layers.validators.docs import repository_of
from nox_layers.words import count

ENVIRONMENT = "paid-layers"
_WORKFLOW = ".github/workflows/nox-layers.yml"
_HEADER = "# Written by `nox-layers init --github`, which updates it until you edit it ({}).\n"


def write_workflow(project: Project, kinds: Kinds) -> None:
    repository = repository_of(project.root)
    source = own_source(project.root, repository)
    _write(repository / _WORKFLOW, render_workflow(project, kinds, repository, source))
    steps = ["make `verdict` a required check"]
    if source is None:
        steps.append(
            "set the repository variable NOX_LAYERS_SOURCE to where CI can get nox-layers, "
            "such as git+https://HOST/OWNER/nox-layers@COMMIT"
        )
    if secrets := sorted({*_secrets(project, kinds, paid=False), *_secrets(project, kinds, paid=True)}):
        steps.append(f"add the repository secrets {', '.join(secrets)}")
    if any(layer.keys.paid for layer in project.layers.values()):
        steps.append(f"create the environment {ENVIRONMENT}, with required reviewers")
    print("On GitHub:", *(f"  - {step}" for step in steps), sep="\n")
    _keep_earned_parallelism(project, kinds)
    _spare_unpinned_actions(project)


def _jobs(layer: Layer, kinds: Kinds) -> list[Job]:
    jobs = [msgspec.structs.replace(job, named=True) for job in jobs_of(layer)]
    for step in steps_for(layer, kinds):
        jobs = [part for job in jobs for part in step.split(job, Request(jobs=[]))]
    return jobs


def _spare_unpinned_actions(project: Project) -> None:
    """CI names each layer, which would hold the project's other workflows to a rule that it never chose."""
    if (layer := project.layers.get("actions")) is None or "require-pins" in layer.other_keys:
        return
    if unpinned := actions.KIND.count_unpinned(layer):
        add_to_layers(project.root / "pyproject.toml", {"actions": {"require-pins": False}})
        print(
            f"Set require-pins = false for actions, with {count(unpinned, 'action')} not pinned to a commit."
        )


def _keep_earned_parallelism(project: Project, kinds: Kinds) -> None:
    """A fresh checkout has earned no trust, and a strict run cannot earn any."""
    earned: dict[str, bool] = {}
    for layer in project.layers.values():
        if layer.runs_pytest and "workers" not in layer.other_keys:
            earned[layer.name] = all(has_earned_trust(project, job.name) for job in _jobs(layer, kinds))
    trusted = {name: {"workers": "auto"} for name in earned if earned[name]}
    if add_to_layers(project.root / "pyproject.toml", trusted):
        print(f'Set workers = "auto" for {", ".join(trusted)}: they have passed in parallel here.')
    if others := [name for name in earned if not earned[name]]:
        print(
            f"CI runs {', '.join(others)} in one process, as they have not passed in parallel here: "
            "run them and then this command again, or set `workers`."
        )


def render_workflow(project: Project, kinds: Kinds, repository: Path, source: str | None) -> str:
    folder = project.root.relative_to(repository).as_posix()
    template = jinja2.Template(
        Path(__file__).with_name("workflow.yml.jinja").read_text(encoding="utf-8"),
        *("<%", "%>", "<=", "=>", "<#", "#>"),  # Braces are GitHub's.
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    body: str = template.render(
        folder="" if folder == "." else f"{folder}/",
        working_directory=json.dumps(folder, ensure_ascii=False),
        branches=json.dumps(_default_branches(repository), ensure_ascii=False),
        source=json.dumps(source, ensure_ascii=False) if source else "${{ vars.NOX_LAYERS_SOURCE }}",
        secrets=_secrets(project, kinds, paid=False),
        paid_secrets=_secrets(project, kinds, paid=True),
        environment=ENVIRONMENT,
    )
    return _signed(body)


def _signed(body: str) -> str:
    return _HEADER.format(hashlib.sha256(body.encode()).hexdigest()[:8]) + body


def _write(file: Path, text: str) -> None:
    old = file.read_text(encoding="utf-8-sig", errors="replace") if file.exists() else None
    shown = os.path.relpath(file)
    if old == text:
        print(f"{shown} is up to date.")
    elif old is None or old == _signed(old.partition("\n")[2]):
        write_atomically(file, text.encode())
        print(f"Wrote {shown}.")
    else:
        print(
            f"Left {shown} as it is, as it has been edited. For a new one, move it away and run this again."
        )


def _secrets(project: Project, kinds: Kinds, paid: bool) -> list[str]:
    layers = [layer for layer in project.layers.values() if (layer.keys.paid if paid else not layer.manual)]
    names = {name for layer in layers for job in _jobs(layer, kinds) for name in job.layer.needed_variables}
    # GitHub sets its own variables, and a secret can have no other name than these.
    return sorted(
        name for name in names if re.fullmatch(r"GITHUB_TOKEN|(?!GITHUB_|RUNNER_|CI$)[A-Za-z_]\w*", name)
    )


def _default_branches(repository: Path) -> list[str]:
    try:
        return [git.text(repository, "symbolic-ref", "--short", "refs/remotes/origin/HEAD").partition("/")[2]]
    except git.GitError:
        return ["main", "master"]
