"""An app that runs the mock agent and the fake API, driven by the logged-in fixtures."""

APP = """
import json, os, queue, sqlite3, subprocess, sys, urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

def sql(statement, *values):
    with sqlite3.connect(os.environ["DB"]) as db:
        return db.execute(statement, values).fetchall()

sql("create table if not exists sessions (token)")
listeners, answers = [], queue.Queue()

def run_agent():
    command = [os.environ["MOCK_CLI"], "--permission-prompt-tool", "stdio"]
    env = {"MOCK_CLI_SCENARIO": '{"questions": ["Which?"], "skip_plan": true}'}
    with subprocess.Popen(command, env=env, stdin=-1, stdout=-1, text=True) as agent:
        print('{"type": "user"}', file=agent.stdin, flush=True)
        for message in map(json.loads, agent.stdout):
            if message["type"] == "control_request":
                for listener in listeners:
                    listener.put(b"event: asked\\ndata: {}\\n\\n")
                reply = {"behavior": "allow", "updatedInput": {"answers": {"": answers.get(timeout=60)}}}
                response = {"request_id": message["request_id"], "response": reply}
                line = json.dumps({"type": "control_response", "response": response})
                print(line, file=agent.stdin, flush=True)
            elif message["type"] == "user":
                return message["message"]["content"][0]["content"]

class App(BaseHTTPRequestHandler):
    def do_GET(self):
        token = self.headers.get("Authorization", "")[7:] or self.headers.get("Cookie", "")[8:]
        if self.path == "/login":
            sql("insert into sessions values (?)", token := os.urandom(8).hex())
            return self.send(token)
        if self.path == "/login?cookie":
            sql("insert into sessions values (?)", token := os.urandom(8).hex())
            return self.send("", {"Set-Cookie": f"session={token}; HttpOnly"})
        if not sql("select 1 from sessions where token = ?", token):
            return self.send("stranger")
        if self.path == "/events":
            listeners.append(events := queue.Queue())
            self.send("", {"Content-Type": "text/event-stream"})
            while True:
                self.wfile.write(events.get())
        if self.path == "/model":
            body = {"model": "fake-instant", "max_tokens": 9, "messages": [{"role": "user", "content": "hi"}]}
            url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
            reply = json.load(urllib.request.urlopen(url, json.dumps(body).encode()))
            return self.send(reply["content"][0]["text"])
        if self.path == "/answer":
            answers.put("Please proceed.")
        self.send(run_agent() if self.path == "/task" else "member")

    def send(self, text, headers={"Content-Type": "text/html"}):
        self.send_response(200)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(text.encode())

if sys.argv[1] != "seed":
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), App).serve_forever()
"""
CONFIG = """
[tool.nox-layers.layers.e2e]
paths = ["tests"]
services = ["fake-anthropic"]
serve = ["python", "app.py", "{port}"]
seed = ["python", "app.py", "seed"]
env = { DB = "{db_path}", MOCK_CLI = "{mock_agent}" }
login = "tests/auth.py:login"
events = { url = "/events", on = { asked = "tests.auth:answer" } }
workers = 1
"""
AUTH = """
def login(client):
    return client.get("/login").text

def answer(client, event):
    client.get("/answer")
"""
TESTS = """
import pytest
from nox_layers.plugin.app import login

@pytest.mark.parametrize("turn", range(2))
def test_questions_are_answered_after_each_reset(api_client, turn):
    assert "Please proceed." in api_client.get("/task").text
    assert api_client.listener.wait_for("asked")

def test_the_server_reaches_the_scripted_model(authenticated_client, fake_anthropic):
    fake_anthropic.reply("scripted")
    assert authenticated_client.get("/model").text == "scripted"

def test_a_token_goes_only_to_the_app(authenticated_page, stub_site):
    authenticated_page.goto("/")
    assert authenticated_page.inner_text("body") == "member"
    other = stub_site({"/": "elsewhere"})
    authenticated_page.goto(other.url)
    assert "authorization" not in other.requests[0].headers

@pytest.mark.parametrize("login_function", [lambda client: client.get("/login?cookie").close()])
def test_a_cookie(authenticated_page, auth_headers):
    authenticated_page.goto("/")
    assert authenticated_page.inner_text("body") == "member"
    assert authenticated_page.evaluate("document.cookie") == ""
    assert list(auth_headers) == ["Cookie"]

@pytest.fixture
def stored(monkeypatch):
    monkeypatch.setitem(login.options(), "login-storage-key", "it's")

def test_local_storage(stored, authenticated_page, auth_token):
    authenticated_page.goto("/")
    assert authenticated_page.evaluate("key => localStorage.getItem(key)", "it's") == auth_token
"""


def test_the_logged_in_fixtures(project):
    project.write({"pyproject.toml": CONFIG, "app.py": APP, "tests/auth.py": AUTH, "tests/test_it.py": TESTS})
    run = project.nox("-s", "e2e")
    assert run.code == 0, run
    assert run.report["layers"][0]["counts"]["passed"] == 6
