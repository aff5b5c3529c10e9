"""The fakes against the client that they stand behind, and the helpers at two sizes."""

import contextlib
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import anthropic
import psutil
import pytest
from measure import ENV

from harness import wait_for
from nox_layers import testing
from nox_layers.fakes.launcher import mock_agent_path
from nox_layers.plugin.fixtures import agents
from nox_layers.testing.contracts import UPDATE_VARIABLE

CALL = {"model": "fake-instant", "max_tokens": 9, "messages": [{"role": "user", "content": "hello"}]}
PROGRAMS = Path(sys.executable).parent
SERVER = [PROGRAMS / "nox-layers", "fake-anthropic", "0"]


def timed(function, *args, **kwargs):
    started = time.perf_counter()
    function(*args, **kwargs)
    return time.perf_counter() - started


@contextlib.contextmanager
def started(command, given=b""):
    """The process and its first line."""
    with subprocess.Popen(command, env=ENV, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(given)
        process.stdin.flush()
        try:
            yield process, process.stdout.readline().decode().strip()
        finally:
            process.terminate()


def start_up(folder):
    prompt = b'{"type": "user"}\n'
    commands = {
        "import anthropic": ([sys.executable, "-c", "import anthropic; print('ready', flush=True)"], b""),
        "nox-layers fake-anthropic": (SERVER, b""),
        "nox-layers-mock-agent": ([PROGRAMS / "nox-layers-mock-agent"], prompt),
        "the mock_agent fixture's path": ([mock_agent_path(folder)], prompt),
    }
    samples = {name: [] for name in commands}
    for _ in range(11):
        for name, command in commands.items():
            before = time.perf_counter()
            with started(*command) as (_, line):
                samples[name].append(time.perf_counter() - before)
            assert line, name
    base, *ours = (statistics.median(seconds[1:]) for seconds in samples.values())
    print("Until the first line (median of 10; the target is under 0.2)")
    for name, seconds in zip(commands, [base, *ours], strict=True):
        print(f"  {name:32}{seconds * 1000:7.1f} ms  {seconds / base:.2f}")
    return max(ours) < base / 5


def hang(port):
    body = json.dumps(CALL | {"model": "fake-silent-after-delta", "stream": True}).encode()
    connection = socket.create_connection(("127.0.0.1", port))
    connection.sendall(b"POST /v1/messages HTTP/1.1\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body))
    assert connection.recv(12) == b"HTTP/1.1 200"
    return connection


def fixture_cost():
    def once():
        patch = pytest.MonkeyPatch()
        steps = agents.fake_anthropic.__wrapped__(patch)
        before = time.perf_counter()
        server = next(steps)
        seconds = time.perf_counter() - before
        with hang(server.port):
            wait_for(lambda: server.held)
            return seconds + timed(next, steps, None) + timed(patch.undo)

    with testing.FakeAnthropic() as server, anthropic.Anthropic(base_url=server.url, api_key="x") as client:
        fixtures, calls = [], []
        for _ in range(10):
            fixtures += [once() for _ in range(30)]
            calls += [timed(client.messages.create, **CALL) for _ in range(100)]
    ours, call = statistics.median(fixtures), statistics.median(calls)
    print(f"Set-up and teardown with a stream hanging: {ours * 1000:.2f} ms. One call: {call * 1000:.2f} ms")
    return ours < call


def load():
    with started(SERVER) as (process, line), contextlib.ExitStack() as stack:
        url, server = line.partition("=")[2], psutil.Process(process.pid)
        client = stack.enter_context(anthropic.Anthropic(base_url=url, api_key="x"))

        def calls(count):
            return statistics.median(timed(client.messages.create, **CALL) for _ in range(count)) * 1000

        calls(2000)
        before = server.memory_info().rss / 2**20
        alone = calls(10_000)
        after = server.memory_info().rss / 2**20
        print(f"Memory with a full log: {before:.1f} MiB, and {after:.1f} MiB 10,000 requests later")
        with contextlib.ExitStack() as streams:
            for _ in range(200):
                streams.enter_context(hang(client.base_url.port))
            print(f"A call: {alone:.2f} ms, and {calls(500):.2f} ms beside 200 hanging streams")
        wait_for(lambda: server.num_threads() <= 3)
    return after - before < 2


def helpers(folder):
    (types := folder / "types.ts").write_text("interface Row { id: number; tags: { name: string }[] }")
    module = "import os\n" + "".join(
        f"def f{n}(conn):\n    return conn.run(os.sep)  # commit\n" for n in range(100)
    )
    print("Helpers, at one size and at ten times that")
    for size in (1, 10):
        rows = [{"id": number, "tags": [{"name": "a"}] * 3} for number in range(5000 * size)]
        (source := folder / f"source{size}").mkdir()
        for number in range(100 * size):
            (source / f"m{number}.py").write_text(module)
        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(os.environ, UPDATE_VARIABLE, "1")
            pinning = timed(testing.assert_contract, rows, folder / "rows.json")
        comparing = timed(testing.assert_matches_typescript, rows, types, "Row")
        guarding = timed(testing.forbid, source, calls="conn.commit")
        print(f"  {len(rows)} rows: contract {pinning:.3f} s, TypeScript {comparing:.3f} s;", end=" ")
        print(f"{100 * size} files that all need parsing: guard {guarding:.3f} s")


def main():
    with tempfile.TemporaryDirectory() as folder:
        met = [start_up(Path(folder)), fixture_cost(), load()]
        helpers(Path(folder))
    print("Every target was met" if all(met) else "A target was missed")
    return not all(met)
