"""The fixtures that drive an app, a container or a window, beside the least that a project writes by hand."""

import argparse
import shutil
import sys
from pathlib import Path

from measure import NOX, NOXFILE, WORK, Command, compare, write

from docker_real import IS_POSSIBLE, NEEDS, real_engine

APP = """
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route

async def home(request):
    return PlainTextResponse(request.headers.get("authorization", "stranger"))

def login(client):
    return client.get("/").text

app = Starlette(routes=[Route("/", home)])
"""
BY_HAND = """
import os, socket, subprocess, sys, time, pytest
from urllib.request import urlopen

def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]

def wait(probe):
    while True:
        try:
            if answer := probe():
                return answer
        except OSError:
            pass
        time.sleep(0.01)

@pytest.fixture
def client():
    from starlette.testclient import TestClient
    from shop import app
    with TestClient(app) as client:
        yield client

@pytest.fixture(scope="session")
def app_url():
    port = free_port()
    with subprocess.Popen([sys.executable, "-m", "uvicorn", "shop:app", "--port", str(port)]) as server:
        wait(lambda: socket.create_connection(("127.0.0.1", port)).close() or True)
        yield f"http://127.0.0.1:{port}"
        server.terminate()

@pytest.fixture
def authenticated_client(app_url):
    import httpx
    with httpx.Client(base_url=app_url, verify=False) as client:
        client.headers["Authorization"] = "Bearer " + client.get("/").text
        yield client

@pytest.fixture(scope="session")
def engine():
    import docker
    return docker.from_env()

@pytest.fixture
def start_container(engine):
    port = free_port()
    ports = {"80/tcp": ("127.0.0.1", port)}
    container = engine.containers.run("local/box:1", ["httpd", "-f", "-h", "/etc"], ports=ports, detach=True)
    yield lambda *args, **options: wait(lambda: urlopen(f"http://127.0.0.1:{port}/passwd").read())
    container.remove(force=True)

@pytest.fixture(scope="session")
def desktop():
    def xdotool(*args):
        return subprocess.run(["xdotool", *args], capture_output=True, text=True).stdout.strip()

    class Desktop:
        def click(self, x, y):
            xdotool("mousemove", "--window", window, str(x), str(y), "click", "--delay", "10", "1")
        def type(self, text):
            xdotool("windowfocus", "--sync", window, "type", text)
        def press(self, key):
            xdotool("key", key)
        def wait_for_text(self, text):
            wait(lambda: text in program.stdout.readline())

    with subprocess.Popen([TK_PYTHON, "-u", "notes.py"], stdout=subprocess.PIPE, text=True) as program:
        window = wait(lambda: xdotool("search", "--onlyvisible", "--name", "Notes"))
        yield Desktop()
        program.terminate()
"""
TK_PYTHON = "/usr/bin/python3"
SERVED = 'services = ["server"]\nserve = ["python", "-m", "uvicorn", "shop:app", "--port", "{port}"]\n'
#: By fixture: the layer's keys, a test's body, and how many tests make a large run.
CASES = {
    "client": ('app = "shop:app"', "assert client.get('/').text == 'stranger'", 500),
    "app_url": (SERVED, "assert urlopen(app_url).read() == b'stranger'", 500),
    "authenticated_client": (
        SERVED + 'login = "shop:login"',
        "assert authenticated_client.get('/').text == 'Bearer stranger'",
        300,
    ),
    "start_container": (
        'services = ["containers"]',
        "assert start_container('local/box:1', ['httpd', '-f'], ports=[80])",
        5,
    ),
    "desktop": (
        f'kind = "desktop"\nprogram = ["{TK_PYTHON}", "notes.py"]\nwindow = "Notes"',
        "desktop.click(50, 25); desktop.type('tea'); desktop.press('Return'); desktop.wait_for_text('saved')",
        10,
    ),
}
TESTS = """
from urllib.request import urlopen
import pytest

@pytest.mark.parametrize("turn", range({count}))
def test_it({fixture}, turn):
    {body}
"""


def commands(fixture, count, env, enter):
    keys, body, _ = CASES[fixture]
    files = {
        "shop.py": APP,
        "notes.py": (Path(__file__).parents[1] / "desktop/notes.py").read_text(encoding="utf-8"),
        "test_it.py": TESTS.format(count=count, fixture=fixture, body=body),
        "pytest.ini": "",
    }
    folder, layer = (
        WORK / "app" / f"{fixture}-{count}",
        '[tool.nox-layers.layers.it]\npaths = ["."]\nworkers = 1\n',
    )
    ours = write(folder / "ours", files | {"noxfile.py": NOXFILE, "pyproject.toml": layer + keys})
    theirs = write(folder / "theirs", files | {"conftest.py": f"TK_PYTHON = {TK_PYTHON!r}\n{BY_HAND}"})
    pytest = [*(["xvfb-run", "-a"] if fixture == "desktop" else []), sys.executable, "-m", "pytest", "-q"]
    return {
        "nox-layers": Command([*enter, *NOX, "--no-venv", "-s", "it", "--", "-q"], ours, env),
        "pytest, by hand": Command([*enter, *pytest], theirs, env),
    }


def main():
    parser = argparse.ArgumentParser("nox -s bench -- app", description=__doc__)
    parser.add_argument("--fixtures", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for fixture in options.fixtures:
        if fixture != "start_container":
            time_fixture(fixture, options.rounds)
        elif IS_POSSIBLE:
            with real_engine() as (_, host, enter):
                time_fixture(fixture, options.rounds, host, enter)
        else:
            print(f"{fixture} {NEEDS}")


def time_fixture(fixture, rounds, docker_host="unix:///nonexistent", enter=()):
    # No plugin of this environment is any part of the comparison.
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "DOCKER_HOST": docker_host, "DISPLAY": ""}
    shutil.rmtree(WORK / "app", ignore_errors=True)
    count, how = CASES[fixture][2], {"memory": False, "warm_up": 0}
    small, large = (commands(fixture, size, env, enter) for size in (1, count))
    compare(f"{fixture}: a first run of 1 test", small, rounds=1, **how)
    one = compare(f"{fixture}: 1 test", small, rounds=rounds, **how)
    for name, timing in compare(f"{fixture}: {count} tests", large, rounds=rounds, **how).items():
        print(f"  {name:24}{(timing.seconds - one[name].seconds) / (count - 1) * 1000:8.1f} ms a test")
