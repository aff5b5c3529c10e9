import json
import logging
import queue
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import pytest

import nox_layers
from harness import wait_for
from nox_layers.errors import UserError
from nox_layers.testing import EventListener, StubSite, credentials, poll, secret, tag_logs


def test_every_public_name_needs_only_the_standard_library():
    code = "import sys; sys.path.append(sys.argv[1]); from nox_layers.testing import *; PluginHarness"
    subprocess.run([sys.executable, "-IS", "-c", code, Path(nox_layers.__file__).parents[1]], check=True)


def test_poll():
    def tasks(*states):
        return iter({"status": state, "id": 7} for state in states).__next__

    assert poll(tasks("new", "do", "done"), "done", state="status")["status"] == "done"
    assert (
        poll(tasks("new", "failed"), {"done", "idle"}, failed="failed", state="status")["status"] == "failed"
    )
    assert poll(iter([0, [], 3]).__next__) == 3
    with pytest.raises(AssertionError, match=r"(?s)waited 0.05s for 'done'.*'id': 7, 'status': 'stuck'"):
        poll(lambda: {"status": "stuck", "id": 7}, "done", state=lambda task: task["status"], timeout="50ms")

    async def never_awaited():
        return False

    with pytest.raises(UserError, match="cannot await"):
        poll(never_awaited)


def test_secrets_and_credentials(monkeypatch, caplog):
    monkeypatch.setenv("T_BLANK", " ")
    monkeypatch.setenv("T_USER", "ann")
    monkeypatch.setenv("T_PASS", "dummy ")
    assert secret("T_UNSET", "T_BLANK", "T_PASS", "T_USER") == "dummy"
    with pytest.raises(UserError, match="set T_UNSET or T_BLANK"):
        secret("T_UNSET", "T_BLANK")
    assert credentials("T_USER", "T_PASS") == ("ann", "dummy ")
    assert credentials("T_USER", "T_BLANK", default=("admin", "admin")) == ("admin", "admin")
    assert "T_BLANK is not set" in caplog.text


def test_tagged_logs(caplog):
    log = logging.getLogger("app")
    with tag_logs("5%d\n1"):
        log.warning("a %s", "b")
        log.warning("100%")
        poll(lambda: "done")
    log.warning("outside")
    assert caplog.messages == ["[5%d 1] a b", "[5%d 1] 100%", "[5%d 1] state: 'done'", "outside"]


def test_a_stub_site(stub_site):
    pages = {
        "/": "<h1>Café</h1>",
        "/a b.png": b"\x89PNG",
        "/old": (302, "", {"Location": "/"}),
        "post /echo": lambda request: (201, {"got": request.json, "query": request.query}),
    }
    site = stub_site(pages)
    with httpx.Client(base_url=site.url, trust_env=False, follow_redirects=True) as client:
        assert client.get("/old").text == "<h1>Café</h1>"
        assert client.head("/a b.png").headers["content-type"] == "image/png"
        assert client.post("/echo?token=dummy", json=[1]).json() == {"got": [1], "query": {"token": "dummy"}}
        assert client.get("/echo").status_code == 404
    assert site.paths == ["/old", "/", "/a b.png", "/echo", "/echo"]
    assert "dummy" not in repr(site.requests)
    with pytest.raises(ZeroDivisionError), StubSite({"/": lambda request: 1 / 0}) as broken:
        assert httpx.get(broken.url, trust_env=False).status_code == 500
    with pytest.raises(UserError, match="not a route"):
        StubSite({"index.html": ""})


@pytest.fixture
def source():
    """A server that sends what is put in its ``outbox``, and hangs up on ``None``."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.seen.append(self.headers)
            self.send_response(200)
            self.send_header("content-type", "text/event-stream")
            self.end_headers()
            while data := server.outbox.get():
                self.wfile.write(data)

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.outbox, server.seen = queue.Queue(), []
        server.url = f"http://127.0.0.1:{server.server_port}/events"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.outbox.put(None)
        server.shutdown()


def test_the_listener_answers_reconnects_and_ends(source):
    answered = []
    with EventListener(source.url, headers={"X-Me": "1"}, on={"question": answered.append}) as listener:
        source.outbox.put(
            b"\xef\xbb\xbfretry: 1\r\n: ping\r\n\r\nid: 1\r\nevent: note\r\ndata: a\r\ndata:  b\r\n\r\n"
        )
        assert listener.wait_for("note").data == "a\n b"
        source.outbox.put(b"id: 2\ndata: cut short\n")
        source.outbox.put(None)
        wait_for(lambda: listener.connections == 2)
        source.outbox.put(b"data: %b\n\n" % json.dumps({"type": "question", "task": 7}).encode())
        assert [listener.wait_for("question", lambda event: event.data["task"] == 7)] == answered
        with pytest.raises(AssertionError, match=r"(?s)no such 'done' event.*name='note'"):
            listener.wait_for("done", timeout=0.01)
    assert [event.name for event in listener.events] == ["note", "question"]
    assert (source.seen[1]["Last-Event-ID"], source.seen[1]["X-Me"]) == ("1", "1")
    assert not listener._thread.is_alive()


def test_the_listeners_failures_reach_the_test(source, stub_site):
    with pytest.raises(KeyError), EventListener(source.url, on={"message": lambda event: {}[1]}) as listener:
        source.outbox.put(b"data: 1\n\n")
        wait_for(lambda: listener.events)
    site = stub_site({"/": (401, "")})
    with pytest.raises(UserError, match="answered 401"), EventListener(site.url):
        pass
    with pytest.raises(UserError, match="start it with http"):
        EventListener("/events")
