import base64
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time

import psutil
import pytest

from docker_stub import Refusal
from harness import wait_for
from nox_layers.errors import UserError
from nox_layers.services.docker.engine import Engine
from nox_layers.services.docker.ownership import MACHINE, OWNER
from nox_layers.services.docker.ssh import SshTarget


@pytest.fixture
def engine(stub):
    with Engine(stub.host) as engine:
        yield engine
    assert not any(OWNER in container.labels for container in stub.containers.values())


def echo(container):
    with socket.create_connection((container.host, container.port(7)), timeout=60) as connection:
        connection.sendall(b"hello")
        return connection.recv(5)


def test_ready_means_served_and_a_restart_keeps_the_address(stub, engine):
    container = engine.start("echo:1", ports=[7], env={"DELAY": "0.4"}, labels={"mine": "1"})
    container.ready()
    assert echo(container) == b"hello"
    (body,) = stub.created
    binding = {"HostIp": "127.0.0.1", "HostPort": str(container.port())}
    assert body["HostConfig"]["PortBindings"] == {"7/tcp": [binding]}
    assert set(body["Labels"]) == {"mine", OWNER, MACHINE}

    container.ready("listening")
    container.restart()  # The first start's "listening" must not count again.
    assert echo(container) == b"hello"


def test_files_commands_and_exit_status(engine):
    container = engine.start("shell:1", ["cat etc/motd; exit 3"], files={"/etc/motd": "grüß dich"})
    output = []
    assert container.follow(output.append) == 3
    assert b"".join(output).decode() == "grüß dich"
    done = engine.start("shell:1", ["sleep 600"]).run("echo out; echo err >&2; exit 4")
    assert (done.returncode, done.stdout, done.stderr) == (4, "out\n", "err\n")


def test_an_early_exit_and_a_timeout_show_the_log(engine):
    with pytest.raises(
        UserError, match="exited with status 3 before it was ready; its log ends:\nno licence"
    ):
        engine.start("shell:1", ["echo no licence; exit 3"], ports=[7]).ready()
    container = engine.start("shell:1", ["echo warming; sleep 600"], ports=[7])
    container.ready("warming")
    with pytest.raises(UserError, match=r"not ready after 0.1s.*\nwarming"):
        container.ready(lambda _: False, "100ms")


def test_a_failed_prepare_leaves_nothing(stub, engine):
    with pytest.raises(UserError, match="cannot pull gone:1: manifest unknown"):
        engine.start("gone:1")
    stub.refusals["POST .*/start"] = [Refusal(500, "no space left on device")]
    with pytest.raises(UserError, match="cannot start echo:1: no space left on device"):
        engine.start("echo:1", ports=[7])
    assert stub.containers == {}


def test_a_missing_image_is_pulled_and_a_taken_port_is_replaced(stub, engine):
    stub.registry["late:2"] = stub.images["echo:1"]
    stub.refusals["POST .*/start"] = [Refusal(500, "Bind for 127.0.0.1:1 failed: port is already allocated")]
    engine.start("late:2", ports=[7], platform="linux/arm64").ready()
    assert (len(stub.created), len(stub.containers), stub.pulls) == (2, 1, [("linux/arm64", None)])


def test_a_pull_asks_the_credential_store_and_passes_on_its_refusal(stub, tmp_path, monkeypatch):
    (tmp_path / "config.json").write_text('{"credsStore": "stub"}')
    helper = tmp_path / "docker-credential-stub"
    helper.write_text("""#!/bin/sh
        grep -q locked && echo the keychain is locked && exit 1
        echo '{"Username": "me", "Secret": "dummy"}'
    """)
    helper.chmod(0o755)
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    stub.registry["private.invalid/box:1"] = ["true"]
    with Engine(stub.host) as engine:
        engine.fetch("private.invalid/box:1", "test")
        with pytest.raises(UserError, match=r"cannot pull locked.invalid/box:1: .*the keychain is locked"):
            engine.fetch("locked.invalid/box:1", "test")
    assert json.loads(base64.urlsafe_b64decode(stub.pulls[0][1]))["Password"] == "dummy"


def test_only_a_health_check_that_is_there_holds_a_container_back(stub, engine):
    container = engine.start("shell:1", ["sleep 600"])
    stub.containers[container.sdk.id].health = {"Status": "unhealthy", "Log": [{"Output": "no quorum\n"}]}
    with pytest.raises(UserError, match="its health check said 'no quorum'"):
        container.ready(timeout=0.05)
    stub.containers[container.sdk.id].health = {"Status": "none"}
    container.ready(timeout=0.05)


@pytest.mark.parametrize(
    "options",
    [{"ports": {7: 7}}, {"ports": ["7:7"]}, {"ports": 7}, {"ports": [0]}, {"publish_all_ports": True}],
)
def test_nothing_is_published_beyond_loopback(stub, engine, options):
    with pytest.raises(UserError, match="loopback only"):
        engine.start("echo:1", **options)
    assert stub.created == []


OWNING = """
import sys, time
from nox_layers.services.docker.engine import Engine
Engine(sys.argv[1]).start("shell:1", ["sleep 600"])
time.sleep(600)
"""


@pytest.fixture
def owner(stub):
    """Starts a process that owns one container."""
    started = []

    def start():
        before = len(stub.requests)
        started.append(subprocess.Popen([sys.executable, "-c", OWNING, stub.host]))
        wait_for(lambda: "POST /containers/create" in stub.requests[before:])
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


def test_containers_end_with_their_owner_even_one_still_being_created(stub, owner):
    unrelated = stub.add_container({"Labels": {"other": "tool"}})
    stub.delays["POST /containers/create"] = 0.5
    owner().kill()
    wait_for(lambda: stub.created)
    time.sleep(0.05)
    wait_for(lambda: list(stub.containers) == [unrelated.id])


def test_the_sweep_takes_only_containers_whose_owner_is_known_dead(stub, owner):
    owner()
    wait_for(lambda: len(stub.containers) == 1)
    (live,) = stub.containers.values()
    doomed = owner()
    wait_for(lambda: len(stub.containers) == 2)
    for watcher in psutil.Process(doomed.pid).children():
        os.kill(watcher.pid, signal.SIGKILL)
    doomed.kill()
    doomed.wait()
    unrelated = stub.add_container({})
    foreign = stub.add_container({"Labels": {OWNER: live.labels[OWNER] + "0", MACHINE: "another 1"}})
    assert len(stub.containers) == 4

    Engine(stub.host).close()
    assert set(stub.containers) == {live.id, unrelated.id, foreign.id}


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs the OpenSSH client")
def test_an_ssh_target_that_cannot_be_prepared_says_so_and_takes_its_keys_along(stub, engine):
    stub.images["bare:1"] = lambda body: ["sh", "-c", "echo no sshd here; exit 1"]
    target = SshTarget(engine, "bare:1")
    (inside,) = [container.root / "nox-layers" for container in stub.containers.values()]
    assert (inside / "client.pub").read_text() == target.key.with_suffix(".pub").read_text()
    assert not (inside / "client").exists()
    with pytest.raises(UserError, match="before it was ready; its log ends:\nno sshd here"):
        target.ready()
    target.remove()
    assert (stub.containers, target.key.exists()) == ({}, False)
