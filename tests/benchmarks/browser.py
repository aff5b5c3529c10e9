"""Browser journeys against pytest-playwright under xdist, with the same browser, app and evidence."""

import argparse
import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

from measure import NOX, NOXFILE, WORK, Command, compare, write
from suites import layer_python

from nox_layers.services.browser import chromium_on_path, ffmpeg

_PYPROJECT = """
[dependency-groups]
test = ["aiohttp", "pytest-xdist"]

[tool.nox-layers.layers.e2e]
paths = ["tests"]
workers = 2
serve = ["python", "notes_app.py", "{port}"]
seed = ["python", "notes_app.py", "seed"]
ready = "/"
env = { NOTES_DB = "{db_path}" }
websocket = { id-field = "id" }
"""
# Ten tests a file. In every fourth file the last one fails.
_JOURNEYS = """
import pytest
from playwright.sync_api import expect

@pytest.mark.parametrize("turn", range(4))
def test_add(page, turn):
    page.goto("/")
    page.get_by_label("Note").fill(f"note {turn}")
    page.get_by_role("button", name="Add").click()
    expect(page.get_by_role("listitem")).to_have_text(["seeded", f"note {turn}"])

@pytest.mark.parametrize("turn", range(3))
def test_log_in(page, turn):
    page.goto("/")
    page.get_by_role("button", name="Log in").click()
    expect(page.locator("#user")).to_have_text("alice")

@pytest.mark.parametrize("turn", range(3))
def test_socket(page, turn):
    page.goto("/")
    expect(page.locator("#state")).to_have_text("online")
    page.evaluate("ask('result')")
    expect(page.locator("#reply")).to_contain_text("as asked")
    assert turn != FAILING
"""
# What a project writes for itself today.
_PEER_PLUGIN = """
import os, socket, sqlite3, subprocess, sys, time
import pytest

@pytest.fixture(scope="session")
def served(tmp_path_factory):
    path = tmp_path_factory.mktemp("app") / "notes.db"
    env = os.environ | {"NOTES_DB": str(path)}
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    subprocess.run([sys.executable, "notes_app.py", "seed"], env=env, check=True)
    live, seeded = sqlite3.connect(path), sqlite3.connect(":memory:")
    live.backup(seeded)
    with subprocess.Popen([sys.executable, "notes_app.py", str(port)], env=env) as server:
        while server.poll() is None:
            with socket.socket() as client:
                if not client.connect_ex(("127.0.0.1", port)):
                    break
            time.sleep(0.01)
        yield f"http://127.0.0.1:{port}", lambda: seeded.backup(live)
        server.terminate()

@pytest.fixture(autouse=True)
def reset(served):
    served[1]()

@pytest.fixture(scope="session")
def browser_context_args(browser_context_args, served):
    return browser_context_args | {"base_url": served[0]}

@pytest.fixture(scope="session")
def browser_type_launch_args():
    return {"executable_path": os.environ["NOX_LAYERS_BROWSER_PATH"]}
"""


def generated(journeys):
    folder = WORK / "browser" / str(journeys)
    shutil.rmtree(folder / "tests", ignore_errors=True)
    files = {
        f"tests/test_{number}.py": _JOURNEYS.replace("FAILING", "None" if number % 4 else "2")
        for number in range(journeys // 10)
    }
    app = (Path(__file__).parents[1] / "e2e" / "notes_app.py").read_text(encoding="utf-8")
    files |= {
        "noxfile.py": NOXFILE,
        "pyproject.toml": _PYPROJECT,
        "notes_app.py": app,
        "peer.py": _PEER_PLUGIN,
    }
    return write(folder, files)


def peer(folder, env):
    """Playwright records video only with an ffmpeg in its own folder of downloads."""
    python = layer_python(folder, "e2e")
    (catalogue,) = python.parents[1].glob("lib/*/site-packages/playwright/driver/package/browsers.json")
    builds = {build["name"]: build["revision"] for build in json.loads(catalogue.read_bytes())["browsers"]}
    downloads = folder / "downloads" / f"ffmpeg-{builds['ffmpeg']}"
    if not downloads.exists():
        downloads.mkdir(parents=True)
        (downloads / "ffmpeg-linux").symlink_to(ffmpeg(os.environ))
    evidence = ["--tracing=retain-on-failure", "--video=retain-on-failure", "--screenshot=only-on-failure"]
    # The plugin must come after pytest-playwright, whose fixtures it overrides.
    env = env | {"PLAYWRIGHT_BROWSERS_PATH": str(downloads.parent), "PYTEST_PLUGINS": "peer"}
    return Command([python, "-m", "pytest", "-n", "2", *evidence], folder, env, codes=(1,))


def check_evidence(folder, journeys):
    """Both sides must have failed the same tests, and kept a trace, a video and a screenshot of each."""
    report = json.loads((folder / ".nox/layers/report.json").read_bytes())
    failing = len(range(0, journeys // 10, 4))
    assert report["layers"][0]["counts"]["passed"] == journeys - failing, report["layers"][0]
    for kept in (folder / ".nox/layers" / report["folder"], folder / "test-results"):
        for suffix in ("zip", "webm", "png"):
            assert len(list(kept.rglob(f"*.{suffix}"))) == failing, (kept, suffix)


def main():
    parser = argparse.ArgumentParser("nox -s bench -- browser", description=__doc__)
    parser.add_argument("--journeys", nargs="+", type=int, default=[40, 400], metavar="N", help="in tens")
    parser.add_argument("--no-memory", action="store_true", help="skip the runs that sample memory")
    parser.add_argument("--rounds", type=int, default=3, help="for up to 100 journeys; more get one")
    options = parser.parse_args()
    chromium = chromium_on_path(os.environ, headed=False)
    if not (chromium and ffmpeg(os.environ)):
        return "this benchmark needs Linux, with Chromium and ffmpeg on PATH"
    env = {"NOX_LAYERS_BROWSER_PATH": chromium}
    for journeys in options.journeys:
        folder = generated(journeys)
        commands = {
            "nox-layers": Command([*NOX, "-s", "e2e", "--"], folder, env, codes=(1,)),
            "pytest-playwright, xdist": peer(folder, env),
        }
        if journeys <= 100:
            compare(f"{journeys} journeys", commands, rounds=options.rounds, memory=not options.no_memory)
        else:
            for command in commands.values():  # Warm, without the cost of a whole run.
                replace(command, args=[*command.args, "tests/test_0.py"]).run()
            compare(f"{journeys} journeys", commands, rounds=1, warm_up=0, memory=not options.no_memory)
        check_evidence(folder, journeys)
    return None
