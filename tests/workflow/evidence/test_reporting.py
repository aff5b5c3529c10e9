"""`report`, secrets and the two in-process checks, through real nox."""

import os
import re
import select
import subprocess
import sys
import textwrap
from xml.etree import ElementTree

import pytest

from harness import is_gone, wait_for

GATE, PASSWORD = "dummy-gate-value-0123456789-abcdefghij", "dummy-pass"
LEAKY = {
    "pyproject.toml": """
        [tool.nox-layers.layers.unit]
        paths = ["tests"]
        needs-env = ["SHOP_GATE"]

        [tool.nox-layers.layers.script]
        command = ["python", "-c", "import os; exit('script saw ' + os.environ['SHOP_GATE'])"]
        build = [["python", "-c", "import os; print('build saw', os.environ['SHOP_GATE'])"]]
        needs-env = ["SHOP_GATE"]

        [tool.nox-layers.layers.remote]
        command = ["python", "-V"]
        needs-env = ["NOT_SET_ANYWHERE"]
        """,
    "tests/test_leaks.py": """
        import os, time
        import pytest

        @pytest.fixture
        def login():
            return {"user": "ann", "password": "in-a-" + "repr"}

        @pytest.mark.parametrize("key", [os.environ["SHOP_GATE"]])
        def test_leaks(login, key):
            print("::error::from a test", os.environ["SHOP_DSN"].split(":")[2])
            print("amqp://guest:" + "in-an-" + "address@queue")
            time.sleep(0.01)  # Slow enough for the workers to remember it by name.
            assert key == "other"

        def test_passes():
            pass
        """,
}
SECRETS = {"SHOP_GATE": GATE, "SHOP_DSN": f"postgresql://shop:{PASSWORD}@db/shop"}


def test_a_red_run_is_reported_without_its_secrets(project):
    project.write(LEAKY)
    assert "there is no run to report" in project.nox("-s", "report").stderr
    project.git("init", "-q")
    project.git("add", ".")
    project.git("commit", "-qm", "first")
    summary, output = project.root / ".nox/summary.md", project.root / ".nox/layers"
    on_github = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(summary)}

    run = project.nox("-s", "fast", "--", "-k", f"not x{GATE}", env=SECRETS | on_github)
    assert run.statuses == {"unit": "failed", "script": "failed", "remote": "gated"}, run
    rendered = project.nox("-s", "report", "--", "--note", f"/cart at 375 px as {GATE}", env=SECRETS)
    assert rendered.code == 0 and "stale" not in rendered.stderr, rendered

    files = [file for file in (project.root / ".nox").rglob("*") if file.is_file()]
    for name, text in [
        ("terminal", run.output),
        *((file, file.read_text("utf-8", "replace")) for file in files),
    ]:
        for secret in (GATE[:12], GATE[-12:], PASSWORD, "in-a-repr", "in-an-address"):
            assert secret not in text, name
    markdown = (output / "report.md").read_text(encoding="utf-8")
    for fact in (
        "script saw [hidden SHOP_GATE]",
        "NOT\\_SET\\_ANYWHERE is not set",
        "/cart at 375 px",
        "$ nox",
    ):
        assert fact in markdown
    assert f"{project.git('rev-parse', 'HEAD')[:12]}, " in markdown and "pytest " in markdown
    assert (
        ElementTree.parse(output / "junit.xml").getroot().attrib.items()
        >= {"tests": "4", "failures": "1"}.items()
    )

    obeyed = re.sub(r"(?ms)^::stop-commands::(\w+)$.*?^::\1::$", "", run.stdout)
    assert "::error::from a test" in run.stdout and "::" not in run.stderr
    commands = [line for line in obeyed.splitlines() if line]
    assert len(commands) == 2 and "file=tests/test_leaks.py,line=14::" in commands[0], commands
    assert summary.read_text(encoding="utf-8").startswith("## ❌ Failed: 1 passed, 1 failed")

    project.git("commit", "-qm", "second", "--allow-empty")
    assert "stale" in project.nox("-s", "report").stderr
    assert "Stale" in (output / "report.md").read_text(encoding="utf-8")
    assert "/cart at 375 px" in (output / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("later", ["report", "remote"])
def test_what_a_killed_run_could_not_scrub_goes_with_the_next_command(project, later):
    hangs = "def test_hangs():\n    open('pid', 'w').write(str(os.getpid()))\n    time.sleep(120)\n"
    leaks = textwrap.dedent(LEAKY["tests/test_leaks.py"])
    project.write(LEAKY | {"tests/test_leaks.py": leaks + hangs})
    runs, pid = project.root / ".nox/layers/runs", project.root / "pid"

    def leaking():
        return [
            file.name for file in runs.rglob("*") if file.is_file() and GATE.encode() in file.read_bytes()
        ]

    killed = project.start("-s", "script", "unit", env=SECRETS)
    try:
        wait_for(lambda: pid.exists() and pid.read_text())
        project.nox("-s", later)
        assert leaking() == ["results.jsonl"], "a run that still goes on keeps its files"
    finally:
        killed.kill()
        project.finish(killed)
    wait_for(lambda: is_gone(int(pid.read_text())))
    project.nox("-s", later)
    assert leaking() == []
    assert {file.name for file in runs.glob("*/unit/*")} == {"record.json", "output.log"}
    assert "[hidden SHOP_GATE]" in next(runs.glob("*/script/build-1.log")).read_text()


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_keeps_its_colours_and_its_debugger(project):
    project.write(LEAKY)
    ours, theirs = os.openpty()
    streams = {"stdin": theirs, "stdout": theirs, "stderr": subprocess.STDOUT}
    env = SECRETS | {"TERM": "xterm", "NO_COLOR": ""}
    process = project.start("-s", "unit", "--", "--pdb", env=env, **streams)
    os.close(theirs)
    shown = b""

    def read_until(text):
        nonlocal shown
        start = len(shown)
        while text not in shown[start:]:
            assert select.select([ours], [], [], 120)[0], shown
            shown += os.read(ours, 65536)

    try:
        read_until(b"(Pdb) ")
        os.write(ours, b"p 'it is ' + key\n")
        read_until(b"'it is [hidden SHOP_GATE]'")
        os.write(ours, b"continue\n")
        read_until(b"report.json")
    finally:
        project.finish(process, timeout=60)
        os.close(ours)
    assert b"\x1b[31mF" in shown and GATE.encode() not in shown and b"\r\r\n" not in shown


def test_docs_and_actions_name_each_problem(project):
    project.write(
        {
            "pyproject.toml": """
                [tool.nox-layers.layers.docs]
                exclude = ["docs/old"]
                front-matter = { "docs/**/*.md" = ["title"] }
                other-sessions = ["live"]
                """,
            "README.md": "`nox -s docs report live`\n\n[guide](docs/guide.md#setup)\n",
            "docs/guide.md": "# Set-up\n",
            "docs/old/gone.md": "[a](b)",
            ".github/workflows/ci.yml": "jobs:\n  a:\n    steps:\n      - uses: a/b@v1\n      - run: nox -s doc\n",
            ".github/workflows/bad.yaml": "jobs:\n\t- a\n",
        }
    )
    run = project.nox("-s", "docs", "actions")
    assert run.code == 1 and "Traceback" not in run.output and "markdown_it" not in run.output, run
    assert [failure["id"] for failure in run.layer("docs")["failures"]] == ["README.md:3", "docs/guide.md:1"]
    assert re.findall(r"(?m)^\.github/workflows/(\S+): (\S+ \S+)", run.stderr) == [
        ("bad.yaml:2", "not valid"),
        ("ci.yml:4", "a/b@v1 is"),
        ("ci.yml:5", "there is"),
    ]
    project.write({"docs/guide.md": "---\ntitle: Guide\n---\n# Setup\n"})
    assert project.nox("-s", "docs").layer("docs")["counts"]["passed"] == 2


def test_only_a_project_that_asks_is_held_to_pinned_actions(project):
    workflow = "jobs:\n  a:\n    steps:\n      - uses: a/b@v1\n"
    project.write({".github/workflows/ci.yml": workflow, "tests/test_a.py": "def test_a(): pass"})
    run = project.nox("-s", "full")
    assert run.code == 0 and "1 action not pinned to a commit" in run.stderr, run
    assert project.nox("-s", "actions").code == 1
    assert "require-pins = false" in project.run("nox-layers", "init", "--github").stdout
    assert project.nox("-s", "actions", env={"NOX_LAYERS_STRICT": "1"}).code == 0
    project.write({"pyproject.toml": "[tool.nox-layers.layers.actions]\nrequire-pins = true\n"})
    assert project.nox("-s", "full").statuses["actions"] == "failed"


def test_under_nox_j_a_tests_name_is_no_workflow_command(project):
    test = "import pytest\n@pytest.mark.parametrize('a', ['##[warning]x'])\ndef test_it(a): assert 0\n"
    project.write({"tests/unit/test_a.py": test, "tests/workflow/test_b.py": test})
    env = {"GITHUB_ACTIONS": "true"}
    run = project.finish(
        project.start("-j", "2", "-s", "unit", "workflow", env=env, stderr=subprocess.STDOUT)
    )
    obeyed = re.sub(r"(?ms)^::stop-commands::(\w+)$.*?^::\1::$", "", run.stdout)
    assert [line[:7] for line in obeyed.splitlines() if "##[" in line] == ["::error"] * 2, run


@pytest.mark.parametrize(
    ("args", "env", "code"),
    [
        ([], {}, 0),
        (["-k", "fine"], {}, 1),
        (["-k", "fine", "--shard", "1/1"], {}, 1),
        ([], {"PYTEST_ADDOPTS": "-k fine"}, 1),
    ],
)
def test_a_merge_is_red_if_a_job_had_a_filter_that_is_not_the_projects(project, args, env, code):
    project.write(
        {
            "pyproject.toml": """
                [tool.pytest.ini_options]
                addopts = "--deselect tests/test_a.py::test_old"
                [tool.nox-layers.layers.unit]
                paths = ["tests"]
                args = ["-m", "not skip"]
                """,
            "tests/test_a.py": "def test_fine(): pass\ndef test_other(): pass\ndef test_old(): pass",
        }
    )
    assert project.nox("-s", "unit", "--", *args, env=env).code == 0
    run = project.nox("-s", "report", "--", "--merge", ".", "--expect", "unit")
    assert (run.code, "under a filter" in run.output) == (code, bool(code)), run
