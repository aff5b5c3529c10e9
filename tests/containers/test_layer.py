import signal

import pytest

from docker_stub import Refusal
from harness import wait_for
from nox_layers.services.docker.probe import TIMEOUT_VARIABLE

SLEEPER = """
    import time
    def test_it(start_container):
        start_container("shell:1", ["sleep 600"])
        open("started", "w").close()
        time.sleep(600)
"""


def test_the_layer_uses_the_contexts_engine_and_leaves_nothing(project, stub, tmp_path):
    # As the real program does, this one finds its context in the home folder, which tests do not share.
    (tmp_path / "context").write_text(stub.host)
    (tmp_path / "docker").write_text('#!/bin/sh\ncat "$HOME/context"\n')
    (tmp_path / "docker").chmod(0o755)
    stub.registry["private:1"] = stub.images["echo:1"]
    unrelated = stub.add_container({})
    keys = '[tool.nox-layers.layers.containers]\nimages = ["private:1"]\nallow-hosts = []\nworkers = 1'
    tests = """
        import os, socket

        def test_reconnect(start_container):
            container = start_container("private:1", ports=[7])
            for _ in range(2):
                with socket.create_connection((container.host, container.port())) as connection:
                    connection.sendall(b"hi")
                    assert connection.recv(2) == b"hi"
                container.restart()

        def test_the_last_one_has_gone(docker_engine):
            assert len(docker_engine.client.api.containers(all=True)) == 1
            assert "DOCKER_CONFIG" not in os.environ
            docker_engine.start("shell:1", ["sleep 600"])

        def test_failing(start_container):
            start_container("shell:1", ["echo disk is full; sleep 600"], ready="disk")
            assert False
    """
    project.write({"pyproject.toml": keys, "tests/containers/test_it.py": tests})
    env = {"DOCKER_HOST": "", "HOME": str(tmp_path), "PATH": f"{tmp_path}:{project.env['PATH']}"}
    run = project.nox("-s", "containers", env=env | {"DOCKER_CONFIG": str(tmp_path)})

    layer = run.layer("containers")
    assert (layer["counts"]["passed"], layer["counts"]["failed"]) == (2, 1), run
    assert layer["versions"]["docker"] == "0.0-stub"
    (log,) = [finding["path"] for finding in layer["findings"] if finding["kind"] == "container"]
    assert (
        run.root / ".nox/layers" / run.report["folder"] / layer["folder"] / log
    ).read_text() == "disk is full\n"
    assert "The log of shell:1 ends:\ndisk is full" in run.output
    assert list(stub.containers) == [unrelated.id]


def test_only_an_absent_engine_is_a_gate(project, stub):
    project.write({"tests/containers/test_it.py": "def test_it(): pass"})
    project.write({"tests/test_plain.py": "def test_it(start_container): pass"})

    run = project.nox("-s", "containers", "unit", env={"DOCKER_HOST": f"unix://{stub.folder}/none.sock"})
    assert (run.code, run.statuses["containers"]) == (1, "gated"), run
    assert 'add services = ["containers"] to the unit layer' in run.output

    stub.refusals["GET /info"] = [Refusal(500, "out of memory")]
    layer = project.nox("-s", "containers", env={"DOCKER_HOST": stub.host}).layer("containers")
    assert (layer["status"], "out of memory" in layer["reason"]) == ("failed", True)

    stub.delays["GET "] = 600
    layer = project.nox("-s", "containers", env={"DOCKER_HOST": stub.host, TIMEOUT_VARIABLE: "0.3"}).layer(
        "containers"
    )
    assert (layer["status"], "did not answer in 0.3s" in layer["reason"]) == ("failed", True)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_cancelled_run_leaves_no_container(project, stub, number):
    unrelated = stub.add_container({})
    nox = project.write({"tests/containers/test_it.py": SLEEPER}).start(
        "-s", "containers", env={"DOCKER_HOST": stub.host}
    )
    wait_for((project.root / "started").exists)
    assert len(stub.containers) == 2
    nox.send_signal(number)
    assert project.finish(nox).code != 0
    wait_for(lambda: list(stub.containers) == [unrelated.id])
