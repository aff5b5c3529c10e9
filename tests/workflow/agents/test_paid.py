"""Paid layers, with dummy keys and tests that call nobody."""

import pytest

TEST = """
import os, pathlib
from nox_layers.testing import secret

def test_it(provider, worker_id):
    assert secret("OTHER_KEY", "ANTHROPIC_API_KEY") == "dummy-key"
    assert os.environ["E2E_PROVIDER"] == os.environ["PROFILE"] == provider
    pathlib.Path(f"spent-{worker_id}-{provider}").touch()
"""
KEYS = {"ANTHROPIC_API_KEY": "dummy-key", "E2E_PROVIDER_MAP": "kimi, glm,minimax,unused"}


@pytest.fixture
def project(project):
    config = """
        [tool.nox-layers.layers.live]
        paths = ["tests/live"]
        needs-env = [["OTHER_KEY", "ANTHROPIC_API_KEY"]]
        env = { PROFILE = "{provider}" }
        paid = true
    """
    files = {
        "tests/live/test_a.py": TEST,
        "tests/live/test_b.py": TEST,
        "tests/test_free.py": "def test_it(): pass",
    }
    return project.write({"pyproject.toml": config, **files})


def spent(project):
    return sorted(path.name.removeprefix("spent-") for path in project.root.glob("spent-*"))


def test_each_worker_has_its_provider(project):
    run = project.nox("-s", "live", env=KEYS | {"E2E_WORKERS": "2", "MAX_AGENT_CONCURRENCY": "4"})
    assert run.code == 0, run
    assert spent(project) == ["gw0-kimi", "gw1-glm"]
    assert run.layer("live")["details"]["providers"] == {
        "used": ["glm", "kimi"],
        "keys": ["ANTHROPIC_API_KEY"],
    }
    assert "used glm, kimi" in run.output


def test_two_providers(project):
    project.write(
        {"tests/live/test_b.py": "def test_it(two_providers):\n    assert two_providers == ('a', 'b')"}
    )
    run = project.nox("-s", "live", env=KEYS | {"E2E_PROVIDER_MAP": "a,a,b,c"})
    assert run.layer("live")["details"]["providers"]["used"] == ["a", "b"], run
    assert run.code == 0
    run = project.nox("-s", "live", env=KEYS | {"E2E_PROVIDER_MAP": "a,a"})
    assert run.code != 0
    assert "needs two providers" in run.output


def test_nothing_is_spent_by_accident(project):
    run = project.nox("-s", "fast", env=KEYS | {"E2E_WORKERS": "many"})
    assert (run.code, run.statuses["live"]) == (0, "not-selected"), run
    limited = KEYS | {"MAX_AGENT_CONCURRENCY": "3"}
    for env, args, cause in [
        ({"ANTHROPIC_API_KEY": ""}, [], "ANTHROPIC_API_KEY"),
        (limited | {"E2E_WORKERS": "2"}, [], "Raise it to 4, or lower E2E_WORKERS to 1"),
        (limited, ["--", "-n", "2"], "below twice the number of workers (2)"),
        (KEYS | {"E2E_WORKERS": "two"}, [], "E2E_WORKERS is 'two'"),
        (KEYS | {"E2E_PROVIDER_MAP": "a,,b"}, [], "has an empty name"),
    ]:
        run = project.nox("-s", "live", *args, env=env)
        assert run.code != 0, run
        assert cause in run.output
        assert "Traceback" not in run.output
    assert spent(project) == []
