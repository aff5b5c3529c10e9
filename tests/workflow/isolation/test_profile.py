import json
import signal
import sys
from pathlib import Path

import pytest

from harness import wait_for

WRITER = """
    import json, os, pathlib, tempfile
    {where}

    def test_writes():
        {when}
        for folder in FOLDERS:
            pathlib.Path(folder, "settings").write_text("changed")
        pathlib.Path(FOLDERS[0], "locked").mkdir(0o000, exist_ok=True)
        pathlib.Path(f"{{__name__}}.json").write_text(json.dumps([os.getpid(), *map(str, FOLDERS)]))
"""
FOLDERS = (
    "FOLDERS = [pathlib.Path.home(), tempfile.gettempdir(), "
    "*(os.environ[name] for name in ('USERPROFILE', 'XDG_CONFIG_HOME', 'APPDATA'))]"
)


@pytest.fixture
def decoy(project, tmp_path):
    (home := tmp_path / "decoy").mkdir()
    project.env |= dict.fromkeys(("HOME", "USERPROFILE", "XDG_CONFIG_HOME", "APPDATA", "TMPDIR"), str(home))
    return home


@pytest.mark.parametrize("at_import", [True, False])
def test_each_worker_has_its_own_profile_which_is_removed(project, decoy, at_import):
    text = WRITER.format(where=FOLDERS if at_import else "", when="" if at_import else FOLDERS)
    project.write({"tests/test_a.py": text, "tests/test_b.py": text})
    run = project.nox("-s", "unit", "--", "--workers", "2")
    assert run.code == 0, run
    a, b = (json.loads((project.root / f"test_{name}.json").read_text()) for name in "ab")
    assert a[0] != b[0]
    assert set(a[1:]).isdisjoint(b[1:])
    assert [path for path in a[1:] + b[1:] if Path(path).exists()] == list(decoy.iterdir()) == []
    if sys.platform == "linux":
        assert ("spawn" in run.output) == at_import, run


def test_git_state_and_credentials_stay_outside(project, decoy):
    project.git("init")
    project.write(
        {
            "pyproject.toml": f"""
                [tool.nox-layers.layers.unit]
                needs-env = [["OPENAI_API_KEY", "GEMINI_API_KEY"]]
                env = {{ HF_TOKEN = "from-the-layer" }}
                [tool.nox-layers.layers.script]
                command = ["{Path(sys.executable).as_posix()}", "script.py"]
            """,
            "script.py": """
                import os
                assert not {"GIT_DIR", "OPENAI_API_KEY"} & os.environ.keys()
                open(os.path.expanduser("~/settings"), "w").close()
            """,
            "tests/test_it.py": """
                import os, subprocess

                def test_variables():
                    assert not {"ANTHROPIC_API_KEY", "aws_secret_access_key"} & os.environ.keys()
                    names = ("OPENAI_API_KEY", "HF_TOKEN", "MY_SETTING")
                    assert [os.environ[name] for name in names] == ["dummy", "from-the-layer", "dummy"]

                def test_commit(tmp_path):
                    def git(*args):
                        return subprocess.check_output(["git", *args], cwd=tmp_path, text=True)

                    (tmp_path / "file").touch()
                    git("init"), git("add", "."), git("commit", "-m", "one")
                    git("config", "user.name", "Own"), git("commit", "--allow-empty", "-m", "two")
                    assert git("log", "--format=%an").split() == ["Own", "Test"]
            """,
        }
    )
    names = ("ANTHROPIC_API_KEY", "aws_secret_access_key", "OPENAI_API_KEY", "HF_TOKEN", "MY_SETTING")
    git = project.root / ".git"
    hook = {"GIT_DIR": str(git), "GIT_INDEX_FILE": str(git / "index"), "GIT_AUTHOR_NAME": "The User"}
    run = project.nox("-s", "unit", "script", env=dict.fromkeys(names, "dummy") | hook)
    assert run.code == 0, run
    withheld = run.layer("unit")["details"]["isolation"]["withheld"]
    assert set(withheld) & set(names) == {"ANTHROPIC_API_KEY", "aws_secret_access_key"}
    assert project.git("ls-files") == project.git("rev-list", "--all") == ""
    assert list(decoy.iterdir()) == []


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGKILL")
def test_the_next_run_removes_the_profile_of_a_killed_one(project, tmp_path):
    project.env["NOX_LAYERS_SCRATCH"] = str(tmp_path / "scratch")
    project.write(
        {
            "tests/test_it.py": """
                import os, pathlib, time

                def test_it():
                    if not os.path.exists("home"):
                        pathlib.Path("home").write_text(os.environ["HOME"])
                        time.sleep(120)
            """
        }
    )
    with project.start("-s", "unit") as process:
        home = Path(
            wait_for(lambda: (project.root / "home").exists() and (project.root / "home").read_text())
        )
        process.send_signal(signal.SIGKILL)
    assert home.exists()
    assert project.nox("-s", "unit").code == 0
    assert not home.exists()
