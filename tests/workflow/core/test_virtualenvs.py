"""Real virtualenvs, made by the real uv."""

import shutil
import sys

import pytest

from harness import wait_for
from wheels import BACKEND, PACKAGE, make_wheel

# A command layer, as pytest's start in each new virtualenv would be most of the time.
SHOW = (
    '[tool.nox-layers.layers.show]\ncommand = ["python", "-c", "import dep; print(\'dep\', dep.VERSION)"]\n'
)
OFFLINE = {"UV_NO_INDEX": "1", "UV_OFFLINE": "1"}


@pytest.fixture
def show(project):
    for version in (1, 2):
        make_wheel(project.root / "wheels", "dep", version)

    def run(*args, env=None):
        return project.nox("-s", "show", *args, venv=True, env=OFFLINE | (env or {}))

    return run


def test_a_change_to_any_input_is_noticed_and_named(project, show):
    project.write(
        {
            "pyproject.toml": SHOW,
            "requirements.txt": "-f wheels\r\n-r more/nested.txt\r\n-c pins.txt\r\n",
            "more/nested.txt": "dep",
            "pins.txt": "dep==1",
        }
    )
    assert "dep 1" in show().stdout
    assert "installing" not in show().stderr

    project.write({"pins.txt": "dep==2"})
    assert "dep 1" in show("-R").stdout
    run = show()
    assert ("dep 2" in run.stdout, "pins.txt changed" in run.stderr) == (True, True), run

    project.write({"more/nested.txt": ""})
    run = show()
    assert (run.code, "more/nested.txt changed" in run.stderr, "No module named 'dep'" in run.stderr) == (
        1,
        True,
        True,
    )

    project.write({"more/nested.txt": "dep"})
    assert show().code == 0
    project.root = project.root.rename(project.root.with_name("moved é"))
    run = show()
    assert (run.code, "the checkout's folder" in run.stderr) == (0, True), run


def test_a_lock_is_followed_and_an_outdated_one_fails(project, show):
    def declare(requirement):
        head = f'[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = ["{requirement}"]\n'
        project.write(
            {"pyproject.toml": f'{head}[tool.uv]\nfind-links = ["wheels"]\nno-index = true\n{SHOW}'}
        )

    def lock(*args):
        assert project.run("uv", "lock", "--python", sys.executable, *args, env=OFFLINE).code == 0

    declare("dep")
    lock("--upgrade-package", "dep==1")
    own = {"UV_PROJECT_ENVIRONMENT": str(project.root / ".venv"), "UV_PYTHON": "3.99", "UV_FROZEN": "1"}
    assert "dep 1" in show(env=own).stdout
    assert not (project.root / ".venv").exists()
    lock("--upgrade")
    run = show()
    assert ("dep 2" in run.stdout, "uv.lock changed" in run.stderr) == (True, True), run
    declare("dep<2")
    run = show(env=own)
    assert (run.code, run.statuses["show"], "uv lock" in run.stderr) == (1, "failed", True), run


def test_poetrys_lock_is_followed(project, show):
    tables = '[tool.poetry]\npackage-mode = false\n[tool.poetry.dependencies]\ndep = ">=1"\n'
    project.write(
        {"pyproject.toml": tables + SHOW, "poetry.lock": '[[package]]\nname = "dep"\nversion = "1"'}
    )
    run = show(env={"UV_FIND_LINKS": str(project.root / "wheels")})
    assert "dep 1" in run.stdout, run


def test_the_projects_folder_is_importable_if_it_is_under_tox(project, show):
    backend = BACKEND.replace("os.getcwd()", "''")
    layer = '[tool.nox-layers.layers.show]\ncommand = ["python", "-I", "-c", "import helpers"]\n'
    project.write({"pyproject.toml": PACKAGE + layer, "backend.py": backend, "helpers.py": ""})
    run = show()
    assert (run.code, "helpers is not on the path" in run.layer("show")["remedy"]) == (1, True), run
    project.write({"tox.ini": "[testenv]\ncommands = python -m pytest {posargs}"})
    run = show()
    assert run.code == 0, run


def test_a_file_that_setup_py_reads_is_an_input(project):
    project.write(
        {
            "pyproject.toml": SHOW,
            "setup.py": "import setuptools\nsetuptools.setup(name='app', py_modules=[], install_requires=open('needs.list').read().split())",
            "needs.list": "dep==1",
        }
    )
    for version in (1, 2):
        make_wheel(project.root / "wheels", "dep", version)
    for version in (1, 2):
        project.write({"needs.list": f"dep=={version}"})
        run = project.nox("-s", "show", venv=True, env={"UV_FIND_LINKS": str(project.root / "wheels")})
        assert f"dep {version}" in run.stdout, run


def test_a_killed_install_is_redone_and_two_runs_at_once_both_work(project, show):
    project.write({"pyproject.toml": SHOW, "requirements.txt": "-f wheels\ndep==1"})
    killed = project.start("-s", "show", venv=True, env=OFFLINE)
    wait_for(lambda: (project.root / ".nox/show").exists())
    killed.kill()
    project.finish(killed)
    for run in [
        project.finish(process)
        for process in [project.start("-s", "show", venv=True, env=OFFLINE) for _ in range(2)]
    ]:
        assert (run.code, "dep 1" in run.stdout) == (0, True), run


def test_a_folder_that_is_no_virtualenv_is_never_emptied(project, show):
    run = project.write({"pyproject.toml": SHOW, ".nox/show/notes.txt": "mine"}) and show()
    assert (run.code, (project.root / ".nox/show/notes.txt").read_text()) == (1, "mine"), run


def test_release_tests_the_wheel_and_not_the_source_tree(project):
    project.root = project.root.rename(project.root.with_name("C# é"))
    project.write(
        {
            "pyproject.toml": PACKAGE,
            "backend.py": BACKEND,
            "conftest.py": "",
            "shop/__init__.py": "def price(): return 1",
            "shop/unshipped.py": "",
            "tests/__init__.py": "",
            "tests/test_a.py": "import shop\ndef test_price(): assert shop.price() == 1",
        }
    )
    run = project.nox("-s", "release", venv=True)
    assert run.code == 0, run

    project.write(
        {
            "shop/__init__.py": "def price(): return 2",
            "tests/test_b.py": "def test_b(): import shop.unshipped",
            "tests/test_c.py": "import subprocess, sys\n"
            "def test_child(): subprocess.run([sys.executable, '-m', 'shop.unshipped'], check=True)",
        }
    )
    shutil.rmtree(project.root / ".nox/unit-wheel/dist")
    run = project.nox("-s", "release", venv=True)
    assert (run.code, run.layer("unit")["counts"]["failed"]) == (1, 3), run


def test_install_only_and_bootstrap_install_and_run_nothing(project, show):
    project.write({"pyproject.toml": SHOW, "requirements.txt": "-f wheels\ndep==1"})
    for args in (["show", "--install-only"], ["bootstrap"]):
        run = project.nox("-s", *args, venv=True, env=OFFLINE)
        assert (run.code, "dep 1" in run.stdout) == (0, False), run
        assert not (project.root / ".nox/layers/report.json").exists()
        assert list(project.root.glob(".nox/show/**/dep.py"))
        shutil.rmtree(project.root / ".nox/show")


def test_fmt_writes_when_named_and_only_checks_in_a_meta_session(project):
    untidy = "def test_a( ): pass\n"
    project.write(
        {
            "pyproject.toml": '[dependency-groups]\nlint = ["ruff"]\n[tool.nox-layers.meta]\nstyle = ["fmt", "lint"]',
            "test_a.py": untidy,
        }
    )
    run = project.nox("-s", "style", venv=True)
    assert (run.code, run.statuses["fmt"], run.statuses["lint"]) == (1, "failed", "passed"), run
    assert (project.root / "test_a.py").read_text() == untidy
    assert project.nox("-s", "fmt", venv=True).code == 0
    assert (project.root / "test_a.py").read_text() == "def test_a():\n    pass\n"


def test_a_users_folder_with_a_gitignore_is_not_taken_for_a_virtualenv(project):
    project.write({"tests/test_a.py": "def test_a(): pass", "unit/.gitignore": "*.log\n", "unit/mine": "x"})
    run = project.nox("-s", "unit", "--envdir", ".", venv=True)
    assert run.code == 1 and "unit is not a virtualenv" in run.output, run
    assert (project.root / "unit/mine").exists()
