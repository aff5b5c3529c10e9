"""The fakes and helpers as a layer gets them."""

import json
import sys

ASK = """
import json, os, urllib.request

def ask(url=None):
    body = {"model": "fake-instant", "max_tokens": 9, "messages": [{"role": "user", "content": "hi"}]}
    address = (url or os.environ["ANTHROPIC_BASE_URL"]) + "/v1/messages"
    with urllib.request.urlopen(address, json.dumps(body).encode()) as response:
        return json.load(response)["content"][0]["text"]
"""


def test_the_service_and_the_mock_in_a_virtualenv(project):
    tests = """
import subprocess, pytest
from nox_layers.testing import *

AT_IMPORT = os.environ["MY_URL"]

@pytest.mark.parametrize("turn", range(3))
def test_each_test_starts_afresh(fake_anthropic, turn):
    assert fake_anthropic.url == AT_IMPORT and not fake_anthropic.requests
    assert os.environ["ANTHROPIC_API_KEY"] == "fake-anthropic-key"
    assert ask() == "configured"
    fake_anthropic.reply("scripted", times=None)
    assert ask(AT_IMPORT) == "scripted"

def test_helpers(mock_agent, stub_site):
    for program in (mock_agent, os.environ["MOCK_CLI"]):
        assert subprocess.check_output([program, "-p", "--output-format=text"], env={}) == b"Done.\\n"
    urllib.request.urlopen(stub_site({"/": "hello"}).url).close()
    before = dict(os.environ)
    StubSite().close()
    assert dict(os.environ) == before
"""
    config = """
        [tool.nox-layers]
        allow-hosts = []
        services = ["fake-anthropic"]
        scenario = { result = "configured", skip_plan = true }
        env = { MY_URL = "{fake-anthropic.url}", MOCK_CLI = "{mock_agent}" }

        [tool.nox-layers.layers.unit]
        paths = ["tests"]
        workers = 2

        [tool.nox-layers.layers.script]
        command = ["python", "script.py"]
    """
    script = ASK + "assert ask() == ask(os.environ['MY_URL']) == 'configured'"
    project.write({"pyproject.toml": config, "tests/test_it.py": ASK + tests, "script.py": script})
    run = project.nox("-s", "unit", "script", env={"ANTHROPIC_API_KEY": "dummy-real-key"}, venv=True)
    assert run.code == 0, run
    assert run.layer("unit")["counts"]["passed"] == 4

    project.write({"pyproject.toml": config.replace("skip_plan", "skip_plna")})
    run = project.nox("-s", "unit")
    assert run.code != 0
    assert "Did you mean 'skip_plan'" in run.output
    assert "Traceback" not in run.output


def test_contracts_are_updated_only_when_asked(project):
    test = "def test_it(contract):\n    contract('orders/one', {'id': %r})"
    project.write({"pyproject.toml": "", "tests/test_it.py": test % 1})
    run = project.nox("-s", "unit", "--", "--update-contracts")
    assert run.code == 0, run
    pinned = json.loads((project.root / "tests/contracts/orders/one.json").read_bytes())
    assert pinned["shape"]["$.id"] == "number"
    project.write({"tests/test_it.py": test % "one"})
    run = project.nox("-s", "unit")
    assert run.statuses["unit"] == "failed"
    assert '+    "$.id": "string"' in run.output


def test_logging_in_to_an_app_in_the_process(project):
    conftest = """
        import pytest
        from fastapi import FastAPI, Request, Response
        from fastapi.testclient import TestClient

        app = FastAPI()

        @app.post("/login")
        def log_in(response: Response):
            response.set_cookie("session", "dummy-cookie")
            return "dummy-token"

        @app.get("/seen")
        def seen(request: Request):
            return [request.headers.get(name) for name in ("authorization", "cookie", "x-task-id")]

        @pytest.fixture
        def client():
            with TestClient(app) as client:
                yield client

        @pytest.fixture(scope="session")
        def login_function():
            return lambda client: client.post("/login").json()
    """
    tests = """
        import pytest
        from nox_layers.testing import tag_logs

        def test_it(client, authenticated_client, auth_token, auth_headers):
            assert auth_token == "dummy-token"
            with tag_logs("t1"):
                seen = authenticated_client.get("/seen").json()
            assert seen == ["Bearer dummy-token", "session=dummy-cookie", "t1"]
            assert client.get("/seen").json() == [None, None, None]
            assert client.get("/seen", headers=auth_headers).json()[0] == "Bearer dummy-token"

        @pytest.mark.parametrize("login_function", [lambda client: None])
        def test_a_login_that_did_nothing(authenticated_client):
            pass
    """
    project.write({"conftest.py": conftest, "test_it.py": tests})
    run = project.run(sys.executable, "-m", "pytest", "-p", "nox_layers.plugin")
    assert "1 passed" in run.stdout, run
    assert "returned no token and got no cookie" in run.stdout
