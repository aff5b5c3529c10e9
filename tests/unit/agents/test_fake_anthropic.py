"""The fake server, as the official client sees it."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import threading
import time

import anthropic
import httpx
import pytest

from harness import wait_for
from nox_layers.errors import UserError
from nox_layers.fakes import loopback
from nox_layers.fakes.anthropic import REPLY
from nox_layers.testing import FakeAnthropic, Scenario

HELLO = [{"role": "user", "content": "hello"}]
TOOL = {
    "name": "weather",
    "input_schema": {
        "type": "object",
        "properties": {"city": {"type": "string"}, "unit": {"enum": ["C", "F"]}, "days": {"type": "integer"}},
        "required": ["city", "unit"],
    },
}


@pytest.fixture(params=["sync", "sync-stream", "async", "async-stream"])
def ask(request, fake_anthropic):
    def ask(model="fake-instant", messages=HELLO, timeout=60, retries=0, **more):
        call = {"model": model, "messages": messages, "max_tokens": 100, **more}
        settings = {"timeout": timeout, "max_retries": retries}

        async def asynchronously():
            async with anthropic.AsyncAnthropic(**settings) as client:
                if request.param == "async":
                    return await client.messages.create(**call)
                async with client.messages.stream(**call) as stream:
                    return await stream.get_final_message()

        if request.param.startswith("async"):
            return asyncio.run(asynchronously())
        with anthropic.Anthropic(**settings) as client:
            if request.param == "sync":
                return client.messages.create(**call)
            with client.messages.stream(**call) as stream:
                return stream.get_final_message()

    assert os.environ["ANTHROPIC_BASE_URL"] == fake_anthropic.url
    return ask


def answered(messages, reply, **result):
    block = {"type": "tool_result", "tool_use_id": reply.content[-1].id, "content": "fine", **result}
    return [*messages, {"role": "assistant", "content": reply.content}, {"role": "user", "content": [block]}]


def test_the_model_picks_the_behaviour(ask):
    for model in ("fake-instant", "claude-anything"):
        reply = ask(model)
        assert (reply.content[0].text, reply.stop_reason, reply.model) == (REPLY, "end_turn", model)
        assert reply.usage.output_tokens > 1
    assert [block.type for block in ask("fake-thinking").content] == ["thinking", "text"]
    assert ask(thinking={"type": "adaptive"}).content[0].signature

    started = time.monotonic()
    assert ask("fake-delay-0.2").content[0].text == REPLY
    assert time.monotonic() - started >= 0.2

    call = ask("fake-tool-then-delay-9999", tools=[TOOL])
    assert (call.stop_reason, call.content[0].input) == ("tool_use", {"city": "fake", "unit": "C"})
    started = time.monotonic()
    assert ask("fake-tool-then-delay-0.2", answered(HELLO, call)).content[0].text == REPLY
    assert time.monotonic() - started >= 0.2


def test_dead_models_time_out_and_leave_no_thread(ask):
    threads = set(threading.enumerate())
    for model in ("fake-hang", "fake-silent-after-delta", "fake-delay-9999"):
        with pytest.raises(Exception, match=r"(?i)timed? ?out|^$") as caught:
            ask(model, timeout=0.15)
        assert "Timeout" in caught.typename
    wait_for(lambda: set(threading.enumerate()) <= threads)


def test_a_silent_stream_sends_one_delta_and_closing_ends_it():
    with FakeAnthropic() as server, anthropic.Anthropic(base_url=server.url, api_key="x") as client:
        stream = client.messages.create(
            model="fake-silent-after-delta", messages=HELLO, max_tokens=9, stream=True
        )
        assert [next(stream).type for _ in range(3)] == [
            "message_start",
            "content_block_start",
            "content_block_delta",
        ]
        server.close()
        with pytest.raises(Exception, match=r"(?i)connection"):
            next(stream)


def test_scripts(ask, fake_anthropic):
    text = "naïve \u2028 ☃\n\ndata: not an event " * 50
    fake_anthropic.reply("Rain", when="weather", times=None)
    fake_anthropic.reply(text, thinking="hm", tool_calls=[{"tool": "find", "input": {"q": [text]}}])
    fake_anthropic.reply("", stop_reason="refusal")
    weather = [{"role": "user", "content": [{"type": "text", "text": "the weather?"}]}]
    assert [ask(messages=weather).content[0].text for _ in range(2)] == ["Rain", "Rain"]
    thought, said, call = ask().content
    assert (thought.thinking, said.text, call.name, call.input) == ("hm", text, "find", {"q": [text]})
    assert ask().stop_reason == "refusal"
    assert ask().content[0].text == REPLY


def test_errors_and_retries(ask, fake_anthropic):
    fake_anthropic.fail(529, times=2)
    assert ask(retries=2).content[0].text == REPLY
    assert fake_anthropic.request_count == 3

    fake_anthropic.fail(429, "slow down", retry_after=7)
    with pytest.raises(anthropic.RateLimitError, match="slow down") as caught:
        ask()
    assert caught.value.response.headers["retry-after"] == "7"
    assert caught.value.body["error"]["type"] == "rate_limit_error"
    assert caught.value.request_id == caught.value.body["request_id"]

    fake_anthropic.reset()
    with pytest.raises(anthropic.AuthenticationError):
        ask("fake-error-401", retries=2)
    assert fake_anthropic.request_count == 1
    with pytest.raises(anthropic.APIStatusError, match="overloaded_error"):
        ask("fake-error-after-delta")
    with pytest.raises(anthropic.NotFoundError, match=r"fake-hnag.*fake-instant.*fake-hang"):
        ask("fake-hnag")


def test_a_scenario_takes_its_step_from_the_request(ask, fake_anthropic):
    fields = {"thinking_text": "hm", "tool_calls": [{"tool": "Read"}], "todos": ["a"], "result": "All done"}
    fake_anthropic.scenario = Scenario(**fields)
    assert ask().content[0].thinking == "hm"
    history, tools = HELLO, []
    while (reply := ask(messages=history)).stop_reason == "tool_use":
        tools.append(reply.content[-1].name)
        if tools[-1] == "ExitPlanMode":
            rejected = answered(history, reply, is_error=True)
        history = answered(history, reply)
    assert (tools, reply.content[0].text) == (["Read", "ExitPlanMode", "TodoWrite"], "All done")
    assert "not approved" in ask(messages=rejected).content[0].text
    assert ask(messages=[*history, {"role": "assistant", "content": "x"}, *HELLO]).content[-1].name == "Read"

    fake_anthropic.scenario = Scenario(fail_at_phase="plan", error="no plan")
    with pytest.raises(anthropic.InternalServerError, match="no plan"):
        ask()


def test_tokens_are_counted_and_no_key_is_logged(fake_anthropic):
    for secret in ({"api_key": "sk-dummy"}, {"auth_token": "sk-dummy"}):
        with anthropic.Anthropic(**secret, default_query={"key": "sk-dummy"}) as client:
            count = client.messages.count_tokens(model="fake-hang", messages=HELLO).input_tokens
            reply = client.beta.messages.create(model="fake-instant", messages=HELLO, max_tokens=9)
        assert count == reply.usage.input_tokens > 0
    assert [request.json["model"] for request in fake_anthropic.requests] == ["fake-hang", "fake-instant"] * 2
    assert "sk-dummy" not in repr(fake_anthropic.requests)


def test_malformed_requests_get_the_apis_errors(fake_anthropic):
    good = {"model": "fake-instant", "max_tokens": 9, "messages": HELLO}
    cases = {
        "not valid JSON": b"{",
        "codec": b'{"a": "\xff"}',
        "nested too deeply": b"[" * 200_000,
        "valid dictionary": b"[]",
        "max_tokens: Field required": {"model": "fake-instant", "messages": HELLO},
        "max_tokens: Input should be a valid integer": good | {"max_tokens": True},
        "at least one message": good | {"messages": []},
        "messages.0.role": good | {"messages": [{"role": "robot", "content": ""}]},
        "messages.0.content.0.text": good | {"messages": [{"role": "user", "content": [{"type": "text"}]}]},
        "tools.0": good | {"tools": [3]},
    }
    with httpx.Client(base_url=fake_anthropic.url, trust_env=False) as client:
        for cause, body in cases.items():
            response = client.post(
                "/v1/messages", content=body if isinstance(body, bytes) else json.dumps(body)
            )
            assert (response.status_code, response.json()["error"]["type"]) == (400, "invalid_request_error")
            assert cause in response.json()["error"]["message"]
        assert client.get("/v1/messages").status_code == 405
        assert client.post("/v2").json()["error"]["type"] == "not_found_error"
        assert client.post("/v1/messages", content=iter([b" ", json.dumps(good).encode()])).status_code == 200
        too_large = client.post("/v1/messages", content=b" " * (loopback.LARGEST_BODY + 1))
        assert too_large.json()["error"]["type"] == "request_too_large"


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (
            b"POST /v1/messages HTTP/1.1\r\ncontent-length: 99999999999\r\nexpect: 100-continue\r\n\r\n",
            b"413",
        ),
        (b"POST /v1/messages HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\nfffffff\r\n", b"413"),
        (b"POST /v1/messages HTTP/1.1\r\ncontent-length: -1\r\n\r\n", b"400"),
        (b"hello\r\n\r\n", b"400"),
    ],
)
def test_a_bad_head_is_refused_before_any_body(fake_anthropic, sent, status):
    with (
        socket.create_connection(("127.0.0.1", fake_anthropic.port), 60) as client,
        client.makefile("rb") as file,
    ):
        client.sendall(sent)
        head, _, body = file.read().partition(b"\r\n\r\n")
    assert (head.split()[1], json.loads(body)["type"]) == (status, "error")


def test_hanging_requests_hold_up_no_other_and_the_log_is_bounded(monkeypatch):
    monkeypatch.setattr(loopback, "LOG_ENTRIES", 50)
    threads = set(threading.enumerate())
    body = json.dumps({"model": "fake-hang", "max_tokens": 9, "messages": HELLO, "stream": True}).encode()
    with FakeAnthropic() as server, anthropic.Anthropic(base_url=server.url, api_key="x") as client:
        hanging = [socket.create_connection(("127.0.0.1", server.port), 60) for _ in range(200)]
        for connection in hanging:
            connection.sendall(
                b"POST /v1/messages HTTP/1.1\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body)
            )
        wait_for(lambda: len(server.held) == 200)
        assert client.messages.create(model="fake-instant", messages=HELLO, max_tokens=9).content
        assert (server.request_count, len(server.requests)) == (201, 50)
    for connection in hanging:
        with connection:
            assert connection.recv(1) == b""
    wait_for(lambda: set(threading.enumerate()) <= threads)


def test_a_proxy_is_gone_around(stub_site, monkeypatch, request):
    proxy = stub_site({})
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "example.invalid")
    request.getfixturevalue("fake_anthropic")
    with anthropic.Anthropic() as client:
        assert client.messages.create(model="fake-instant", messages=HELLO, max_tokens=9).content
    assert (proxy.paths, os.environ["no_proxy"]) == ([], "example.invalid,127.0.0.1")


def test_bad_scripts_are_refused(fake_anthropic):
    with pytest.raises(UserError, match="not an error's status"):
        fake_anthropic.fail(200)
    with pytest.raises(UserError, match="times must be"):
        fake_anthropic.reply("a", times=0)
    with pytest.raises(UserError, match="'name' is not a field of a tool call"):
        fake_anthropic.reply(tool_calls=[{"name": "Read"}])


def test_the_command(tmp_path, fake_anthropic):
    command = [sys.executable, "-c", "import sys, nox_layers.cli as c; sys.exit(c.main())", "fake-anthropic"]
    script, scenario = tmp_path / "my script.json", tmp_path / "scénario.json"
    script.write_text('[{"status": 529},\r\n{"text": "first"}]', encoding="utf-8-sig")
    scenario.write_text('{"skip_plan": true, "result": "then"}')
    with subprocess.Popen(
        [*command, "0", "--script", script, "--scenario", scenario], stdout=subprocess.PIPE
    ) as served:
        try:
            url = served.stdout.readline().decode().strip().removeprefix("ANTHROPIC_BASE_URL=")
            assert url.startswith("http://127.0.0.1:")
            with anthropic.Anthropic(base_url=url) as client:
                replies = [
                    client.messages.create(model="fake-instant", messages=HELLO, max_tokens=9) for _ in "12"
                ]
            assert [reply.content[0].text for reply in replies] == ["first", "then"]
        finally:
            served.terminate()
    for args, cause in {
        (str(fake_anthropic.port),): "cannot listen on port",
        ("70000",): "is not a port",
        ("0", "--script", scenario): "must hold a list",
        ("0", "--scenario", "absent.json"): "cannot read absent.json",
    }.items():
        done = subprocess.run([*command, *args], capture_output=True, text=True, timeout=60)
        assert (done.returncode, done.stderr.count("\n")) == (2, 1)
        assert cause in done.stderr
