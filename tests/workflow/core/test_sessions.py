"""Gates, meta-sessions, command layers and nox's own flags."""

import json
import sys

import pytest

from harness import NOXFILE

PASSING = "def test_a(): pass\n"
ELSEWHERE = "linux" if sys.platform == "win32" else "windows"
ECHO = "import sys\nopen('args', 'w').write(' '.join(sys.argv[1:]))"


@pytest.fixture
def gated(project):
    return project.write(
        {
            "pyproject.toml": """
                [tool.nox-layers.layers]
                keyed = { needs-env = [["KEY_A", "KEY_B"]] }
                tooled = { needs-tools = ["no-such-tool"], optional = true }
                live = { needs-env = ["KEY_A"], optional = true }
            """,
            **{
                f"tests/{name}/test_{name}.py": PASSING
                for name in ("unit", "keyed", "tooled", "live", ELSEWHERE)
            },
        }
    )


def test_gates_are_decided_before_any_virtualenv_is_made(gated):
    for layer, code, words in [
        ("keyed", 1, "set KEY_A or KEY_B"),
        ("tooled", 0, "install no-such-tool"),
        ("live", 1, "set KEY_A"),
        (ELSEWHERE, 1, f"run it on {ELSEWHERE}"),
    ]:
        run = gated.nox("-s", layer, env={"KEY_A": ""}, venv=True)
        assert (run.code, run.statuses[layer], words in run.stderr) == (code, "gated", True), run
        assert not (gated.root / ".nox" / layer).exists()


def test_a_meta_session_lists_what_did_not_run_and_strict_makes_that_red(gated):
    run = gated.nox("-s", "full", env={"KEY_B": "1"})
    assert run.code == 0, run
    expected = {"unit": "passed", "keyed": "passed", "tooled": "gated", "live": "not-selected"}
    assert run.statuses == {**expected, ELSEWHERE: "not-selected"}
    assert gated.nox("-s", "full", env={"KEY_B": "1", "NOX_LAYERS_STRICT": "1"}).code == 1


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_keywords_and_tags_name_no_layer(gated, jobs):
    run = gated.nox("-k", "live or unit", "-j", jobs, env={"KEY_A": "1"})
    assert (run.code, run.statuses["live"], run.statuses["unit"]) == (0, "not-selected", "passed"), run
    run = gated.nox("-t", "test", "-k", "keyed or tooled", "-j", jobs)
    assert (run.code, run.report["reasons"]) == (1, ["no test ran"]), run


@pytest.mark.parametrize(
    "sessions", [["fast"], ["unit", "workflow", "web"], ["unit", "workflow", "web", "-j", "3"]]
)
def test_one_failure_hides_nothing_and_pytests_arguments_reach_no_command(project, sessions):
    project.write(
        {
            "pyproject.toml": '[tool.nox-layers.layers.web]\ncommand = ["python", "echo.py"]\ncwd = "web"',
            "web/echo.py": ECHO,
            "tests/unit/test_a.py": "def test_wanted(): 1 / 0",
            "tests/workflow/test_b.py": "def test_wanted(): pass\ndef test_other(): 1 / 0",
        }
    )
    run = project.nox("-s", *sessions, "--", "-k", "wanted")
    assert (run.code, run.statuses) == (1, {"unit": "failed", "workflow": "passed", "web": "passed"}), run
    assert (project.root / "web/args").read_text() == ""
    assert run.output.count("FAILED: unit failed") == 1


def test_a_filter_may_empty_some_layers_but_not_all(project):
    project.write({"tests/unit/test_a.py": PASSING, "tests/workflow/test_b.py": "def test_other(): pass"})
    assert project.nox("--", "-k", "other", env={"NOX_LAYERS_STRICT": "1"}).code == 0
    assert project.nox("--", "-k", "nothing").code == 1


def test_a_command_gets_its_own_arguments_and_builds_only_when_inputs_changed(project):
    project.write(
        {
            "pyproject.toml": """
                [tool.nox-layers.layers.web]
                command = ["python", "echo.py"]
                build = [["python", "build.py"]]
            """,
            "echo.py": "import sys; print('got', sys.argv[1:])",
            "build.py": "open('built.txt', 'w').write(str(int(open('source.txt').read())))",
            "source.txt": "1",
        }
    )

    def builds(*args):
        run = project.nox("-s", "web", "--", *args)
        assert run.code == 0, run
        return "building" in run.stderr

    assert "got ['--workers', 'a b']" in project.nox("-s", "web", "--", "--workers", "a b").stdout
    assert not builds()
    project.write({"source.txt": "2"})
    assert not builds("--no-build")
    assert builds()
    (project.root / "built.txt").unlink()
    assert builds()
    run = project.write({"source.txt": "broken"}).nox("-s", "web")
    assert (run.code, run.statuses["web"], "ValueError" in run.stderr) == (1, "failed", True), run


def test_a_users_sessions_win_and_join_meta_sessions(project):
    own = "@nox.session(python=False, default=False)\ndef {}(session):\n    session.{}('mine')\n"
    project.write(
        {
            "noxfile.py": f"import nox\n{own.format('doctor', 'log')}{NOXFILE}{own.format('lint', 'error')}",
            "pyproject.toml": '[dependency-groups]\ndev = ["flake8"]',
            "test_a.py": PASSING,
        }
    )
    run = project.nox("-s", "doctor")
    assert "mine" in run.stderr
    assert "Warning" not in run.stderr
    run = project.nox("-s", "check")
    assert (run.code, run.statuses) == (1, {"unit": "passed", "lint": "failed"}), run


def test_nox_main_may_run_the_noxfile_twice(project):
    project.write({"noxfile.py": f"{NOXFILE}if __name__ == '__main__':\n    import nox\n    nox.main()\n"})
    run = project.run("python", "noxfile.py", "-l")
    assert (run.code, run.stdout.count("- unit")) == (0, 1), run


def test_python_and_matrix_give_parametrized_sessions(project):
    project.write(
        {
            "pyproject.toml": """
                [tool.nox-layers.layers.unit]
                python = ["3.11", "3.99"]
                matrix = { old.env.WHICH = "old", new.env.WHICH = "new" }
            """,
            "test_a.py": "import os\ndef test_a(): assert os.environ['WHICH'] == 'new'",
        }
    )
    listed = json.loads(project.nox("-l", "--json", "-p", "3.99", "-s", "unit", venv=True).stdout)
    assert [session["session"] for session in listed] == ["unit-3.99(old)", "unit-3.99(new)"]
    run = project.nox("-s", "unit-3.99(new)", "--download-python", "never", venv=True)
    assert (run.code, run.statuses["unit-3.99(new)"], "no Python 3.99" in run.stderr) == (1, "gated", True), (
        run
    )
    assert project.nox("-s", "unit").statuses == {"unit(old)": "failed", "unit(new)": "passed"}


def test_doctor_shows_each_gate(gated):
    run = gated.nox("-s", "doctor", venv=True)
    states = {line.split()[0]: line.split()[1] for line in run.stdout.splitlines()}
    assert states == {
        "unit": "ready",
        ELSEWHERE: "gated",
        "live": "gated",
        "keyed": "gated",
        "tooled": "gated",
    }
    assert (run.code, "install no-such-tool" in run.stdout) == (0, True)


def test_init_keeps_comments_and_changes_nothing_the_second_time(project):
    (project.root / "noxfile.py").unlink()
    text = '# mine\r\n[dependency-groups]\r\ntest = ["pytest"]  # pinned elsewhere\r\n\r\n[tool.other]\r\nx = 1\r\n'
    project.write(
        {"pyproject.toml": text.encode(), "tests/e2e/test_a.py": PASSING, "tests/live/test_b.py": PASSING}
    )
    assert project.run("nox-layers", "init").code == 0
    first = (project.root / "pyproject.toml").read_bytes()
    assert first.startswith(text.encode())
    assert b'[tool.nox-layers.layers.live]\r\npaths = ["tests/live"]\r\npaid = true' in first
    assert project.nox().statuses == {"e2e": "passed", "live": "not-selected"}

    run = project.write({"noxfile.py": "# my own"}).run("nox-layers", "init")
    assert (project.root / "pyproject.toml").read_bytes() == first
    assert (project.root / "noxfile.py").read_text() == "# my own"
    assert "nox_layers.register()" in run.stdout
