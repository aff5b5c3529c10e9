"""Green means it ran."""

import signal
import sys

import pytest

from harness import is_gone, wait_for

PASSING = "def test_a(): pass\n"
HANGING = """
    import os, subprocess, sys, time

    def test_a(): pass

    def test_hangs():
        child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"], stderr=subprocess.DEVNULL)
        with open("pids.tmp", "w") as file:
            print(os.getpid(), child.pid, file=file)
        os.rename("pids.tmp", "pids")
        time.sleep(600)
"""


@pytest.mark.parametrize(
    ("files", "status", "words"),
    [
        ({"test_a.py": "import os\ndef test_a(): pass\ndef test_b(): os._exit(0)"}, "incomplete", "test_b"),
        ({"conftest.py": "import os; os._exit(0)", "test_a.py": PASSING}, "incomplete", "before it reported"),
        ({"test_a.py": "import pytest\ndef test_a(): pytest.exit('bye', 0)"}, "incomplete", "no result"),
        (
            {"test_a.py": "import atexit, os\natexit.register(os._exit, 7)\n" + PASSING},
            "incomplete",
            "status 7",
        ),
        ({"conftest.py": "def pytest_configure(): raise KeyError"}, "incomplete", "while starting"),
        ({"test_a.py": "import absent"}, "failed", "test_a.py could not be collected"),
        ({"conftest.py": "import absent", "test_a.py": PASSING}, "failed", "conftest"),
        (
            {
                "conftest.py": "def pytest_sessionfinish(session): session.exitstatus = 0",
                "test_a.py": "def test_a(): 1 / 0",
            },
            "failed",
            "test_a",
        ),
        ({"test_a.py": "import pytest\ndef test_a(): pytest.skip('no key')"}, "empty", "no key"),
        ({"test_a.py": PASSING, "pytest.ini": "[pytest]\naddopts = -m nothing"}, "empty", "addopts"),
        (
            {"test_a.py": PASSING, "pytest.ini": "[pytest]\naddopts = --collect-only"},
            "incomplete",
            "no result",
        ),
        ({}, "empty", "no test was found"),
    ],
)
def test_what_did_not_run_to_the_end_is_red(project, files, status, words):
    run = project.write(files).nox("-s", "unit")
    assert (run.code, run.report["verdict"], run.statuses["unit"]) == (1, "failed", status), run
    assert words in run.stderr


def test_counts_budget_and_revision(project):
    project.write(
        {
            "pyproject.toml": '[tool.nox-layers.layers.unit]\nbudget = "1ms"',
            ".gitignore": "__pycache__",
            "test_a.py": """
                import pytest, time
                def test_slow(): time.sleep(0.05)
                def test_skip(): pytest.skip()
                @pytest.mark.xfail
                def test_known(): 1 / 0
            """,
        }
    )
    project.git("init")
    project.git("add", ".")
    project.git("commit", "-m", "first")
    run = project.nox("-s", "unit")
    assert (run.code, run.report["version"], run.report["verdict"]) == (0, 1, "passed"), run
    assert run.layer("unit")["counts"] == {"passed": 1, "failed": 0, "skipped": 2, "not_run": 0}
    assert (run.report["revision"], run.report["dirty"]) == (project.git("rev-parse", "HEAD"), False)
    assert "over its budget" in run.stderr
    assert "s test_a.py::test_slow" in run.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
@pytest.mark.parametrize(
    ("name", "jobs"), [("SIGINT", "1"), ("SIGTERM", "1"), ("SIGKILL", "1"), ("SIGINT", "2"), ("SIGKILL", "2")]
)
def test_a_signal_ends_every_child_and_leaves_a_red_report(project, name, jobs):
    project.write({"test_a.py": HANGING, "tests/workflow/test_b.py": PASSING})
    process = project.start("-s", "unit", "workflow", "-j", jobs)
    pids = wait_for(lambda: (project.root / "pids").exists() and (project.root / "pids").read_text().split())
    process.send_signal(getattr(signal, name))
    run = project.finish(process)
    wait_for(lambda: all(is_gone(int(pid)) for pid in pids))
    assert run.code != 0
    assert (run.report["verdict"], run.statuses["unit"]) == ("failed", "incomplete")
    assert "Traceback" not in run.output
    if name != "SIGKILL":
        assert run.layer("unit")["counts"] == {"passed": 1, "failed": 0, "skipped": 0, "not_run": 1}


def test_a_layer_past_its_timeout_is_incomplete(project):
    config = '[tool.nox-layers.layers.script]\ncommand = ["python", "-c", "input_ = __import__(\'time\').sleep(600)"]'
    run = project.write({"pyproject.toml": config + '\ntimeout = "0.2s"'}).nox("-s", "script")
    assert (run.code, run.statuses["script"]) == (1, "incomplete"), run
    assert "timed out" in run.stderr


def test_bad_input_runs_nothing_and_leaves_no_green_report(project):
    assert project.write({"test_a.py": PASSING}).nox("-s", "unit").code == 0
    run = project.nox("-s", "unit", "--", "--workers", "0")
    assert (run.code, run.report["verdict"]) == (1, "failed"), run
    run = project.nox("-s", "unti")
    assert (run.code, "Did you mean 'unit'?" in run.stderr) == (2, True), run
    run = project.write({"pyproject.toml": "[tool.nox-layers]\nbudgt = 1"}).nox("-l")
    assert run.code == 2
    assert (
        run.output
        == f"nox-layers: {project.root / 'pyproject.toml'}: tool.nox-layers.budgt: unknown key. Did you mean 'budget'?\n"
    )


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
def test_a_background_job_outlives_a_hang_up_and_still_stops_gently(project):
    def as_nohup_in_the_background():
        for number in (signal.SIGINT, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN)

    test = """
        import pathlib, time

        def test_a():
            pathlib.Path("started").touch()
            while not pathlib.Path("go").exists():
                time.sleep(0.01)

        def test_b(request):
            request.addfinalizer(pathlib.Path("torn-down").touch)
            pathlib.Path("second").touch()
            time.sleep(600)
    """
    process = project.write({"test_a.py": test}).start("-s", "unit", preexec_fn=as_nohup_in_the_background)
    wait_for((project.root / "started").exists)
    process.send_signal(signal.SIGHUP)
    project.write({"go": ""})
    wait_for((project.root / "second").exists)
    process.terminate()
    project.finish(process)
    assert (project.root / "torn-down").exists()
