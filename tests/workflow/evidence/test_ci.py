"""The matrix, the workflow that reads it, and the merge that ends it."""

import json
import shutil

import pytest
import yaml

from nox_layers.commands.own_source import own_source
from nox_layers.config.model import Project
from nox_layers.plan.trust import Trust
from rehearsal import rehearse

TESTS = "import pytest\n\n@pytest.mark.parametrize('n', range(9))\ndef test_n(n):\n    pass\n"
LAYERS = """
# A comment.
[tool.nox-layers.layers.unit]
paths = ["tests/unit"]
ci-shards = 2
ci-platforms = ["linux", "macos"]

[tool.nox-layers.layers.script]
command = ["python", "-V"]

[tool.nox-layers.layers.live]
paths = ["tests/live"]
paid = true
needs-env = [["FIRST_KEY", "SECOND_KEY"]]
"""
MORE = """
[tool.nox-layers.layers.postgres]
paths = ["tests/postgres"]
python = ["3.11", "3.14"]
needs-env = ["LICENCE"]
ci-apt = ["postgis"]

[tool.nox-layers.layers.windows]
paths = ["tests/windows"]

[tool.nox-layers.layers.network]
paths = ["tests/network"]
manual = true

[tool.nox-layers.layers.e2e]
paths = ["tests/e2e"]
projects.admin = { paths = ["tests/e2e/admin"], needs-env = ["ADMIN_PIN"] }
"""


def write(project, pyproject, *folders):
    project.write({"pyproject.toml": pyproject} | {f"tests/{name}/test_it.py": TESTS for name in folders})


def test_a_rehearsal_is_green_until_a_job_is_withheld(project, tmp_path):
    write(project, LAYERS, "unit", "live")
    evidence = rehearse(project, tmp_path / "ci")
    merge = ["-s", "report", "--", "--merge", str(evidence)]

    run = project.nox(*merge, "--os", "linux")
    assert run.code == 0 and "stale" not in run.stderr, run
    assert run.statuses == {
        "unit 1/2": "passed",
        "unit 2/2": "passed",
        "script": "passed",
        "live": "not-selected",
    }
    assert (project.root / ".nox/layers/junit.xml").read_text(encoding="utf-8").count('name="test_n[') == 9

    shutil.rmtree(next(evidence.glob("*unit-2*")))
    shutil.rmtree(evidence / "evidence-script")
    run = project.nox(*merge, "--paid")
    assert (run.code, run.report["verdict"]) == (1, "failed"), run
    missing = {name for name, status in run.statuses.items() if status == "incomplete"}
    assert missing == {"unit", "script", "live", "unit 1/2 on macos", "unit 2/2 on macos"}


def test_every_layer_is_in_the_matrix_or_named(project):
    write(project, LAYERS + MORE, "unit", "live", "postgres", "windows", "network", "e2e/admin")
    run = project.nox("-s", "matrix")
    jobs = {job["name"]: job for job in json.loads(run.stdout)["include"]}
    assert {job["layer"] for job in jobs.values()} == {"unit", "script", "postgres", "windows", "e2e"}
    assert "live is left out: it is paid" in run.stderr and "network is left out: it is manual" in run.stderr
    assert len({job["id"] for job in jobs.values()}) == len(jobs)
    assert jobs["unit 2/2 on macos"].items() >= {"os": "macos-latest", "args": ["--shard", "2/2"]}.items()
    assert jobs["windows on windows"]["os"] == "windows-latest"
    assert jobs["e2e[admin]"].items() >= {"session": "e2e", "args": ["--project", "admin"]}.items()
    needs = {"env": ["LICENCE"], "tools": [], "services": ["postgres"], "apt": ["postgresql", "postgis"]}
    assert jobs["postgres-3.14"].items() >= {"python": "3.14", "needs": needs}.items()
    [paid] = json.loads(project.nox("-s", "matrix", "--", "--paid").stdout)["include"]
    assert (paid["session"], paid["needs"]["env"]) == ("live", ["FIRST_KEY", "SECOND_KEY"])


def test_init_writes_a_workflow_that_passes_the_checks(project):
    write(project, LAYERS + MORE, "unit", "live", "postgres", "windows", "network", "e2e/admin")
    project.git("init", "-q")
    Trust(earned=True).write(Project(root=project.root, layers={}), "unit")
    run = project.run("nox-layers", "init", "--github")
    assert run.code == 0 and 'workers = "auto" for unit:' in run.stdout and "postgres" in run.stdout, run
    pyproject = (project.root / "pyproject.toml").read_text()
    assert pyproject.count('workers = "auto"') == 1 and "# A comment." in pyproject

    file = project.root / ".github/workflows/nox-layers.yml"
    jobs = yaml.safe_load(file.read_text())["jobs"]
    secrets = {
        name: [key for key in ("LICENCE", "ADMIN_PIN", "FIRST_KEY") if f"secrets.{key}" in str(job)]
        for name, job in jobs.items()
    }
    assert secrets == {
        "plan": [],
        "layers": ["LICENCE", "ADMIN_PIN"],
        "approval": [],
        "paid": ["FIRST_KEY"],
        "verdict": [],
    }
    assert [name for name, job in jobs.items() if "environment" in job] == ["approval"]
    assert {*jobs["verdict"]["needs"], "verdict"} == set(jobs) and jobs["layers"]["needs"] == "plan"
    assert project.nox("-s", "actions").code == 0
    assert (audit := project.run("zizmor", "--offline", str(file))).code == 0, audit
    if shutil.which("actionlint"):
        assert (lint := project.run("actionlint", str(file))).code == 0, lint

    assert "up to date" in project.run("nox-layers", "init", "--github").stdout
    file.write_text(edited := file.read_text() + "# Mine.\n")
    assert "has been edited" in project.run("nox-layers", "init", "--github").stdout
    assert file.read_text() == edited


@pytest.mark.parametrize(
    ("pyproject", "source"),
    [
        ('[project]\nname = "nox-layers"', "."),
        (
            'dev = ["nox-layers @ git+https://u:p@example.invalid/n@1"]',
            "nox-layers @ git+https://example.invalid/n@1",
        ),
        ('[tool.uv.sources]\nnox-layers = { path = "vendor/n" }', "./vendor/n"),
        (
            '[tool.uv.sources]\nnox_layers = { git = "ssh://git@example.invalid/n", tag = "v1" }',
            "nox-layers @ git+https://example.invalid/n@v1",
        ),
    ],
)
def test_the_workflow_installs_from_where_the_project_says(project, pyproject, source):
    project.write({"pyproject.toml": pyproject})
    assert own_source(project.root, project.root) == source
