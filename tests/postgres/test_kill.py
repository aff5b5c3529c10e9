"""Nothing of a killed run stays, and a live run beside it is spared."""

import contextlib

import psutil
import pytest

from harness import is_gone, wait_for
from postgres_support import LAYER, decoy_server

WAIT = """
import os, pathlib, time
import psycopg


def pause(step):
    with psycopg.connect() as connection:
        connection.execute(f"create table {step} ()")
        if os.environ.get("PAUSE") == step:
            connection.commit()
            pathlib.Path(os.environ["NAME"]).write_text("paused")
            while not os.path.exists("go"):
                time.sleep(0.05)
            connection.execute(f"select from {step}")
"""
TEST = """
import psycopg, wait


def test_it(postgres_dsn):
    with psycopg.connect(postgres_dsn) as connection:
        connection.execute("select from first, second")
    wait.pause("test")
"""


@pytest.fixture
def project(project):
    return project.write(
        {
            "pyproject.toml": LAYER + 'migrate = ["python", "migrate.py"]',
            "wait.py": WAIT,
            "migrate.py": "import wait; wait.pause('first'); wait.pause('second')",
            "tests/postgres/test_a.py": TEST,
        }
    )


@pytest.fixture
def paused(project):
    with contextlib.ExitStack() as stack:

        def start(name, step, **env):
            process = stack.enter_context(
                project.start("-s", "postgres", env={"NAME": name, "PAUSE": step, **env})
            )
            stack.callback(process.kill)
            wait_for(lambda: (project.root / name).exists() or process.poll() is not None, 120)
            assert process.poll() is None, project.finish(process)
            return process, psutil.Process(process.pid).children(recursive=True)

        yield start


def kill_all_but_servers(process, family):
    """No watchdog survives this, so only the sweep is left."""
    doomed = [psutil.Process(process.pid), *(each for each in family if each.name() != "postgres")]
    for act in (psutil.Process.suspend, psutil.Process.kill):
        for each in doomed:
            act(each)
    wait_for(lambda: all(is_gone(each.pid) for each in doomed))


def test_own_servers(project, paused):
    migrating, family = paused("migrating", "first")
    migrating.kill()
    wait_for(lambda: all(is_gone(each.pid) for each in family))

    # It finds both tables, so the half-built template was not used.
    live, _ = paused("live", "test")
    testing, family = paused("testing", "test")
    servers = {each.pid: each.cwd() for each in family if each.name() == "postgres"}
    kill_all_but_servers(testing, family)

    assert project.nox("-s", "postgres").code == 0
    assert servers and all(
        is_gone(pid) and not (project.root / folder).exists() for pid, folder in servers.items()
    )
    (project.root / "go").touch()
    assert project.finish(live).code == 0


def test_a_shared_server(project, paused, tmp_path):
    with decoy_server(tmp_path) as decoy:
        env = {"TEST_POSTGRES_DSN": decoy.url("maker")}
        paused("testing", "test", **env)[0].kill()
        wait_for(lambda: decoy.is_pristine)

        live, _ = paused("live", "test", **env)
        spared = decoy.contents()
        kill_all_but_servers(*paused("migrating", "first", **env))
        assert decoy.contents() != spared

        assert project.nox("-s", "postgres", env=env).code == 0
        assert decoy.contents() == spared
        (project.root / "go").touch()
        assert project.finish(live).code == 0 and decoy.is_pristine
