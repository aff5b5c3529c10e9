"""The layer on Docker's own engine."""

import subprocess
import sys

import psutil
import pytest

from docker_real import IS_POSSIBLE, NEEDS, real_engine
from harness import wait_for

pytestmark = pytest.mark.skipif(not IS_POSSIBLE, reason=NEEDS)


@pytest.fixture(scope="module")
def engine():
    with real_engine() as started:
        yield started


def start_nox(project, engine, tests):
    _, host, enter = engine
    keys = '[tool.nox-layers.layers.containers]\nssh-image = "local/box:1"\nworkers = 1'
    project.write({"pyproject.toml": keys, "tests/containers/test_it.py": tests})
    command = [*enter, sys.executable, "-m", "nox", "--no-venv", "-s", "containers"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    return subprocess.Popen(command, cwd=project.root, env=project.env | {"DOCKER_HOST": host}, **pipes)


def test_containers_and_the_ssh_target(project, engine):
    tests = """
        import socket, subprocess, urllib.request
        import pytest

        def test_a_late_server_and_its_restart(start_container):
            serve = ["sh", "-c", "sleep 0.5; exec httpd -f -p 80 -h /www"]
            web = start_container("local/box:1", serve, ports=[80], files={"/www/index.html": "grüß"})
            assert web.sdk.attrs["NetworkSettings"]["Ports"]["80/tcp"][0]["HostIp"] == "127.0.0.1"
            assert web.run("echo again > /www/other; echo done").stdout == "done\\n"
            url = f"http://{web.host}:{web.port()}/"
            assert urllib.request.urlopen(url).read().decode() == "grüß"
            web.restart()
            assert urllib.request.urlopen(url + "other").read() == b"again\\n"

        def test_a_failed_prepare(start_container):
            with pytest.raises(Exception, match="cannot start local/box:1: .*no-such-program"):
                start_container("local/box:1", ["no-such-program"])
            with pytest.raises(Exception, match="status 3 before it was ready; its log ends:\\nno licence"):
                start_container("local/box:1", ["sh", "-c", "echo no licence; exit 3"], ports=[80])

        def test_a_server_on_its_own_loopback_is_not_ready(start_container):
            with pytest.raises(Exception, match="not ready"):
                start_container("local/box:1", ["httpd", "-f", "-p", "127.0.0.1:80"], ports=[80], timeout=0.5)

        def test_readiness_uses_up_no_connection(start_container):
            once = start_container("local/box:1", ["sh", "-c", "echo hi | nc -l -p 7"], ports=[7])
            with socket.create_connection((once.host, once.port())) as connection:
                assert connection.recv(2) == b"hi"

        def test_a_health_check(start_container):
            check = {"test": ["CMD", "ls", "/well"], "interval": 10**8, "retries": 1000}
            box = start_container("local/box:1", ["sh", "-c", "sleep 0.5; touch /well; sleep 600"], healthcheck=check)
            assert box.run(["ls", "/well"]).returncode == 0

        def test_ssh(ssh_target):
            assert ssh_target.run("cat > /note; whoami", input="kept").stdout == "root\\n"
            with pytest.raises(subprocess.TimeoutExpired):
                ssh_target.run("sleep 600", timeout=0.5)
            ssh_target.container.stop()
            assert ssh_target.run("true").returncode == 255
            ssh_target.container.restart()
            assert ssh_target.run("cat /note").stdout == "kept"
            ssh_target.key.unlink()
            assert "Permission denied (publickey)" in ssh_target.run("true").stderr
    """
    run = project.finish(start_nox(project, engine, tests))
    assert (run.code, run.layer("containers")["counts"]["passed"]) == (0, 6), run
    assert engine[0].api.containers(all=True) == []


def test_kill_9_leaves_no_container(project, engine):
    tests = "import time\ndef test_it(ssh_target):\n    open('started', 'w').close()\n    time.sleep(600)"
    nox = start_nox(project, engine, tests)
    wait_for((project.root / "started").exists)
    assert len(engine[0].api.containers()) == 1
    (inside,) = psutil.Process(nox.pid).children()
    inside.kill()
    project.finish(nox)
    wait_for(lambda: engine[0].api.containers(all=True) == [])
