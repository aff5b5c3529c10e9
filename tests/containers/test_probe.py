import os
import socket

import pytest

from docker_stub import Refusal, StubEngine
from nox_layers.errors import UserError
from nox_layers.services.docker.probe import TIMEOUT_VARIABLE, probe


def ask(host, limit="60", **env):
    return probe({"DOCKER_HOST": host, TIMEOUT_VARIABLE: limit, **env})


def program(folder, script):
    (folder / "docker").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "docker").chmod(0o755)
    return {"PATH": f"{folder}:/usr/bin:/bin", TIMEOUT_VARIABLE: "60"}


def test_a_ready_engine_tells_its_version(stub):
    found = ask(stub.host)
    assert (found.state, found.host, found.version) == ("ready", stub.host, "0.0-stub")
    assert found.available()


def test_an_absent_engine_is_a_gate_and_no_error(stub):
    found = ask(f"unix://{stub.folder}/none.sock")
    assert found.state == "absent"
    assert not found.available()


def test_a_socket_that_nobody_serves_refuses(stub):
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(f"{stub.folder}/stale.sock")
        found = ask(f"unix://{stub.folder}/stale.sock")
    assert found.state == "refusing"
    with pytest.raises(UserError, match=r"refuses us \(Connection refused\): start the engine"):
        found.available()


def test_a_refusal_comes_in_the_engines_words(stub):
    stub.refusals["GET /info"] = [Refusal(503, "paused by the user")]
    found = ask(stub.host)
    assert (found.state, "paused by the user" in found.text) == ("refusing", True)


@pytest.mark.parametrize(
    ("stalls", "limit", "state"), [("GET /info", "2", "slow"), ("GET ", "0.2", "silent")]
)
def test_a_timeout_is_never_absent(stub, stalls, limit, state):
    stub.delays[stalls] = 600
    found = ask(stub.host, limit)
    assert found.state == state
    with pytest.raises(UserError, match=TIMEOUT_VARIABLE):
        found.available()


def test_zero_skips_the_probe(stub):
    assert ask(stub.host, "0").state == "skipped"
    assert stub.requests == []


@pytest.mark.parametrize("limit", ["soon", "-1", "nan", "inf", "1,5"])
def test_a_bad_limit_is_named(stub, limit):
    with pytest.raises(UserError, match=f"{TIMEOUT_VARIABLE} is '{limit}'"):
        ask(stub.host, limit)


@pytest.mark.parametrize("limit", ["", " 30 ", "30s", "1M", "86400"])
def test_limits_as_people_type_them(stub, limit):
    assert ask(stub.host, limit).state == "ready"


@pytest.mark.parametrize(
    ("host", "env", "words"),
    [
        ("ssh://me:hunter2@builder.invalid", {}, "is remote"),
        ("tcp://builder.invalid:2375", {}, "is remote"),
        ("tcp://127.0.0.1:2376", {"DOCKER_TLS_VERIFY": "1"}, "needs TLS"),
        ("fd://", {}, "not an address"),
        ("/run/engine.sock", {}, "not an address"),
        ("tcp://localhost:x", {}, "not an address"),
        ("tcp://[", {}, "not an address"),
    ],
)
def test_other_set_ups_are_refused_even_unprobed(host, env, words):
    found = ask(host, "0", **env)
    assert found.state == "unsupported"
    assert words in found.text
    assert "hunter2" not in found.text


@pytest.mark.parametrize(
    ("short", "full"),
    [
        ("tcp://localhost", "tcp://localhost:2375"),
        ("tcp://:2399", "tcp://localhost:2399"),
        ("[::1]:2399", "tcp://[::1]:2399"),
        ("tcp://0.0.0.0:2399", "tcp://0.0.0.0:2399"),
        ("unix://", "unix:///var/run/docker.sock"),
        ("unix://Engine.sock", f"unix://{os.getcwd()}/Engine.sock"),
    ],
    ids=["port", "host", "scheme", "any", "path", "relative"],
)
def test_short_addresses_are_completed_as_the_program_does(short, full):
    found = ask(short, "0")  # Unprobed, so nothing is contacted.
    assert (found.state, found.host) == ("skipped", full)


def test_the_programs_context_names_the_engine_unless_docker_host_does(stub, tmp_path):
    env = program(tmp_path, f'[ "$1 $2" = "context inspect" ] && echo {stub.host}')
    assert (probe(env).state, probe(env).host) == ("ready", stub.host)
    stub.requests.clear()
    with StubEngine() as other:
        assert probe(env | {"DOCKER_HOST": other.host}).host == other.host
        assert other.requests
    assert stub.requests == []


def test_a_program_that_fails_or_hangs(tmp_path):
    found = probe(program(tmp_path, "echo 'context gone not found' >&2; exit 1"))
    assert (found.state, "context gone not found" in found.text) == ("refusing", True)
    assert probe(program(tmp_path, "sleep 600") | {TIMEOUT_VARIABLE: "0.2"}).state == "silent"
