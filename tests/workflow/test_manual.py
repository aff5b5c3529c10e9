"""Runs the manual's examples. Those that need a service are with that service's tests."""

import sys
import textwrap

import example_shop
from harness import NOXFILE
from isolation_stub import http_stub
from manual import examples
from nox_layers.sessions.catalogue import CHECKS, META, TOOLS

IMPORTS = "import pytest\nfrom datetime import datetime\nfrom nox_layers.testing import *\n"


def python(page):
    return examples(f"docs/{page}.md", "python")


def passed(run, layer="unit"):
    assert run.code == 0, run
    return run.layer(layer)["counts"]["passed"]


def test_the_readmes_noxfile_is_the_one_that_every_test_uses():
    assert examples("README.md", "python") == [NOXFILE]


def test_agents_plugins_changed_and_the_clock(project, tmp_path):
    hosts = (
        "class Host:\n    def say(self, text: str): ...\nclass RealHost:\n    def say(self, text: str): ...\n"
    )
    texts = [*python("agents"), *python("plugins"), *python("changed"), *python("clock")]
    project.write({f"test_{number}.py": IMPORTS + hosts + text for number, text in enumerate(texts)})
    project.env = {"PATH": "", "HOME": str(tmp_path)}
    assert project.run("nox-layers", "plugin", "new", "--template", "reminder", "my-plugin").code == 0
    run = project.run(sys.executable, "-m", "pytest", "--strict-markers", "--ignore=my-plugin")
    assert f" {len(texts)} passed in" in run.stdout, run


def test_fixtures(project):
    shop = example_shop.copy_into(project).write({"tests/workflow/test_it.py": "\n".join(python("fixtures"))})
    assert passed(shop.nox("-s", "workflow", "--", "tests/workflow/test_it.py"), "workflow") == 2


def test_contracts_and_cassettes(project):
    app = """
        import json, os, time, types, urllib.request

        @pytest.fixture
        def app():
            def answer(environ, start):
                start("200 OK", [("Content-Type", "application/json")])
                order = {"lines": [{"note": "gift"}, {}], "total": 1.5}
                return [json.dumps([{"id": 1}] if "tasks" in environ["PATH_INFO"] else order).encode()]
            return answer

        def forecast(city):
            body = json.dumps({"city": city, "sent_at": time.time()}).encode()
            request = urllib.request.Request(os.environ["WEATHER"], body, {"Content-Type": "application/json"})
            urllib.request.urlopen(request).close()
            return types.SimpleNamespace(high=31)
    """
    project.write(
        {
            "test_it.py": "\n".join(
                [IMPORTS, textwrap.dedent(app), *python("contracts"), *python("cassettes")]
            ),
            "contracts/order.json": examples("docs/contracts.md", "json")[0],
            "frontend/src/types.ts": "export interface Task { id: number }",
            "src/shop/db.py": "import sqlite3",
        }
    )
    with http_stub() as stub:
        project.env["WEATHER"] = stub.url
        project.write({"pyproject.toml": f'[tool.nox-layers]\nallow-hosts = ["127.0.0.1:{stub.port}"]'})
        assert passed(project.nox("-s", "unit", "--", "--record")) == 4
    assert passed(project.nox("-s", "unit", "--", "-k", "forecast")) == 1


def test_helpers(project):
    server = """
        import json, sys, threading
        from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

        answered = threading.Event()

        class App(BaseHTTPRequestHandler):
            def do_GET(self):
                self.rfile.read(int(self.headers.get("Content-Length", 0)))
                if self.path.endswith("/answer"):
                    answered.set()
                self.send_response(200 if self.path == "/api/login" or "Authorization" in self.headers else 401)
                self.send_header("Content-Type", "text/event-stream" if "events" in self.path else "application/json")
                self.end_headers()
                if "events" not in self.path:
                    return self.wfile.write(b'{"token": "t", "id": 7, "status": "completed"}')
                self.wfile.write(b'event: task_questions\\ndata: {"task_id": 7}\\n\\n')
                answered.wait()
                self.wfile.write(b'event: task_done\\ndata: {"id": 7}\\n\\n')
                threading.Event().wait()

            do_POST = do_GET

        ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), App).serve_forever()
    """
    polling, auth, listening, stub_site, tagging = python("helpers")
    story = """
        from urllib.request import urlopen as review
        from auth import answer

        def test_story(api_client, app_url, auth_headers):
            task_id, start_a_task = 7, lambda: None
            fetch_task = lambda: api_client.get("/api/tasks/7").json()
    """
    steps = textwrap.indent(polling + listening + tagging, "    ")
    keys = 'kind = "plain"\nservices = ["server"]\nserve = ["python", "app.py", "{port}"]\npaths = ["tests"]'
    project.write(
        {
            "pyproject.toml": examples("docs/helpers.md", "toml")[0] + keys,
            "app.py": server,
            "tests/auth.py": IMPORTS + auth,
            "tests/test_it.py": IMPORTS + textwrap.dedent(story) + steps + stub_site,
        }
    )
    assert passed(project.nox("-s", "e2e"), "e2e") == 2


def test_every_session_answers_help_and_does_nothing(project):
    layers = ["unit", "postgres", "e2e", "containers", "desktop", "windows", "live", *CHECKS]
    config = "".join(f"[tool.nox-layers.layers.{name}]\n" for name in layers)
    config += (
        '[tool.nox-layers.layers.web]\ncommand = ["npm", "test"]\n[tool.nox-layers.meta]\nmine = ["web"]'
    )
    project.write({"pyproject.toml": config, "tests/test_a.py": "def test_a(): pass"})
    names = [*layers, "web", "mine", *META, *TOOLS]
    run = project.nox("-s", *names, "--", "--help", venv=True)
    assert run.code == 0, run
    assert [name for name in names if f"usage: nox -s {name} --" not in run.stdout] == []
    assert not list(project.root.glob(".nox/*/*"))
