"""Where and with what a browser layer runs, and what it says of bad input."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from docker_stub import StubEngine
from harness import NOXFILE
from nox_layers.services import browser
from nox_layers.services.display import virtual_display

LAYER = '[tool.nox-layers.layers.e2e]\npaths = ["tests"]\n'
NO_BROWSER = "def test_it(): assert 1 + 1 == 2"


@pytest.mark.parametrize(
    ("keys", "args", "words"),
    [
        ("projects.auth = {}", ["--project", "edge"], "auth, chromium, firefox, mobile-chrome, webkit"),
        ("", ["--shards", "1/2"], "--shards 4"),
        ("", ["--runtime", "docker"], "needs an image"),
        ('projects.a = { paths = ["tests/gone"] }', [], "gone does not exist"),
        ('browser-path = "no/chrome"', [], "no/chrome is not a program"),
        ('serve = ["python"]\nready = "http://localhost:8000/health"', [], "as in '/health'"),
        ('seed = ["python"]', [], "set `serve` too"),
        ('env = { E2E_BASE_URL = "localhost:8000" }', [], "E2E_BASE_URL is not an address"),
        ('build = [["python", "-c", "exit(\'no\' + \' bundler\')"]]', [], "no bundler"),
        ('build = [["python", "-c", "while 1: pass"]]\ntimeout = "0.2s"', [], "raise the layer's timeout"),
    ],
    ids=[
        "project",
        "shards",
        "runtime",
        "paths",
        "browser-path",
        "ready",
        "seed",
        "address",
        "build",
        "slow",
    ],
)
def test_bad_input(project, keys, args, words):
    project.write({"pyproject.toml": LAYER + keys, "tests/test_it.py": NO_BROWSER})
    run = project.nox("-s", "e2e", "--", *args)
    assert run.code != 0 and words in run.output and "Traceback" not in run.output, run


def test_an_unknown_device(project):
    keys = 'projects.chromium = { device = "Pixel5" }'
    run = project.write({"pyproject.toml": LAYER + keys, "tests/test_it.py": "def test_it(page): ..."}).nox(
        "-s", "e2e"
    )
    assert "'Pixel5' is not a device" in run.layer("e2e[chromium]")["reason"], run
    assert "'Pixel 5'" in run.output


def test_missing_browsers_are_gates(project, tmp_path):
    project.write({"pyproject.toml": LAYER + "projects.firefox = {}", "tests/test_it.py": NO_BROWSER})
    nowhere = {"PLAYWRIGHT_BROWSERS_PATH": str(tmp_path)}
    run = project.nox("-s", "e2e", env=nowhere)
    assert (run.code, run.statuses["e2e[chromium]"], run.statuses["e2e[firefox]"]) == (
        0,
        "passed",
        "gated",
    ), run
    run = project.nox("-s", "e2e", env=nowhere | {"PATH": str(tmp_path)})
    assert run.code != 0 and "playwright install chromium" in run.layer("e2e[chromium]")["remedy"], run


def test_the_default_project_may_be_left_with_nothing(project):
    keys = 'projects.all = { paths = ["tests"] }'
    project.write({"pyproject.toml": LAYER + keys, "tests/test_it.py": NO_BROWSER})
    run = project.nox("-s", "e2e", env={"NOX_LAYERS_STRICT": "1"})
    assert (run.code, run.statuses["e2e[chromium]"]) == (0, "not-selected"), run


def test_only_the_build_that_playwright_wants_counts_as_its_own(tmp_path):
    import playwright

    catalogue = json.loads((Path(playwright.__file__).parent / "driver/package/browsers.json").read_bytes())
    revision = next(build["revision"] for build in catalogue["browsers"] if build["name"] == "chromium")
    env = {"PLAYWRIGHT_BROWSERS_PATH": str(tmp_path)}

    def after_installing(folder):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "INSTALLATION_COMPLETE").touch()
        return [browser.has_own("chromium", env, sys.executable, headed=headed) for headed in (False, True)]

    assert after_installing("chromium_headless_shell-1") == [False, False]
    assert after_installing(f"chromium_headless_shell-{revision}") == [True, False]
    assert after_installing(f"chromium-{revision}") == [True, True]


# The stub's containers are plain processes. This stands in for the mounts with a copy and a link.
IN_IMAGE = """
import os, shutil, sys
copy, project, output, *command = sys.argv[1:]
shutil.copytree(project, copy, ignore=shutil.ignore_patterns(".nox"))
os.chdir(copy)
os.mkdir(".nox")
os.symlink(output, ".nox/layers")
os.execv(sys.executable, [sys.executable, "-m", "nox", "--no-venv", *command[1:]])
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows always uses the host")
def test_runtimes(project, tmp_path):
    tests = """
        import os

        def test_where(page):
            assert "STUB_ROOT" not in os.environ

        def test_left_out(): ...
    """
    project.write({"pyproject.toml": LAYER + 'image = "ci:1"', "tests/test_it.py": tests})

    def image(body):
        mounted = [bind.partition(":")[0] for bind in body["HostConfig"]["Binds"]]
        return [
            "env",
            f"PATH={os.environ['PATH']}",
            sys.executable,
            "-c",
            IN_IMAGE,
            str(tmp_path / "copy"),
            *mounted,
            *body["Cmd"],
        ]

    with StubEngine() as engine:
        engine.images["ci:1"] = image
        run = project.nox("-s", "e2e", "--", "-k", "where", env={"DOCKER_HOST": engine.host})
        record = run.layer("e2e[chromium]")
        assert "runs in ci:1" in run.output and not engine.containers, run
        assert (run.code, record["counts"]["failed"], record["counts"]["passed"]) == (1, 1, 0), run
        (trace,) = (finding for finding in record["findings"] if finding["kind"] == "trace")
        assert (project.root / trace["text"].split()[-1]).is_file()
        assert (
            project.root / ".nox/layers" / run.report["folder"] / record["folder"] / trace["path"]
        ).is_file()

        engine.images["ci:1"] = ["false"]
        engine.info["SecurityOptions"] = ["name=seccomp,profile=builtin", "name=rootless"]
        run = project.nox("-s", "e2e", env={"DOCKER_HOST": engine.host})
        assert run.statuses["e2e[chromium]"] == "incomplete", run
        assert [body["User"] for body in engine.created] == [f"{os.getuid()}:{os.getgid()}", "0"]

    absent = {"DOCKER_HOST": f"unix://{tmp_path}/none"}
    run = project.nox("-s", "e2e", "--", "-k", "left_out", env=absent)
    assert run.code == 0 and "runs on the host: no Docker engine" in run.output, run
    run = project.nox("-s", "e2e", "--", "--runtime", "docker", env=absent)
    assert run.statuses["e2e[chromium]"] == "failed", run


@pytest.mark.skipif(not (shutil.which("Xvfb") and shutil.which("chromium")), reason="needs Xvfb and chromium")
def test_headed(notes, tmp_path):
    tests = """
        def test_it(page):
            assert "Headless" not in page.evaluate("navigator.userAgent")
            page.goto("/")
            page.wait_for_timeout(1000)
    """
    project = notes("", {"tests/test_it.py": tests})
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        project.env.pop(name, None)
    assert project.nox("-s", "e2e", "--", "--headed").statuses["e2e[chromium]"] == "gated"
    assert project.nox("-s", "e2e", env={"PWDEBUG": "1"}).statuses["e2e[chromium]"] == "gated"
    with virtual_display(project.env, tmp_path / "display.log") as display:
        run = project.nox("-s", "e2e", "--", "--headed", env=display)
        # The inspector would wait for a person, so this test opens no page.
        project.write(
            {"tests/test_it.py": "import os\ndef test_it(): print('inspector', os.getenv('PWDEBUG'))"}
        )
        assert "inspector 1" in project.nox("-s", "e2e", "--", "--ui", env=display).stdout
    assert run.code == 0, run
    assert "was refused" not in run.output


def test_shards_are_capped_by_memory(project):
    project.write({"pyproject.toml": LAYER, "tests/test_it.py": NO_BROWSER})
    scarce = "from nox_layers.system import sizing\nsizing.free_memory = lambda: 700 << 20\n"
    run = project.write({"noxfile.py": scarce + NOXFILE}).nox("-s", "e2e", "--", "--shards", "8")
    assert "--shards 8 is capped at 1: each needs 600 MB, and 700 MB are free" in run.output, run
    assert run.layer("e2e[chromium]")["details"]["workers"]["count"] == 1
