"""The layer on Docker's own engine, started here in namespaces of its own, with an image of local files."""

import io
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tarfile

import pytest

from harness import wait_for
from nox_layers.services.docker.probe import connect, probe
from nox_layers.services.lifecycle import Service
from nox_layers.services.scratch import Scratch

PATH = f"{os.environ['PATH']}:/usr/sbin"
PROGRAMS = {
    name: shutil.which(name, path=PATH) for name in ("dockerd", "busybox", "sshd", "ssh", "ip", "unshare")
}

pytestmark = pytest.mark.skipif(
    not (all(PROGRAMS.values()) and os.geteuid() == 0),
    reason="needs root, and Debian's docker.io, busybox-static, openssh-server and iproute2",
)

# The engine and containerd write in these folders whatever they are told.
ENTER = 'ip link set lo up; for d in /run /opt; do mount -t tmpfs tmpfs $d; done; exec "$@"'


def local_image():
    def output(*command):
        return subprocess.run(command, capture_output=True, text=True).stdout

    files = {"bin/busybox": PROGRAMS["busybox"], "usr/sbin/sshd": PROGRAMS["sshd"]}
    for library in re.findall(r"(/\S+) \(", output("ldd", *files.values())):
        files[f"lib/{os.path.basename(library)}"] = files[library.lstrip("/")] = library
    texts = {
        "etc/passwd": b"root:x:0:0::/:/bin/sh\nsshd:x:9:9::/:/bin/false\n",
        "etc/shadow": b"root:!::0:::::\n",
    }
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", dereference=True) as archive:
        for name, source in files.items():
            archive.add(source, name)
        for name in set(output(PROGRAMS["busybox"], "--list").split()) - {"busybox"}:
            link = tarfile.TarInfo(f"bin/{name}")
            link.type, link.linkname = tarfile.SYMTYPE, "busybox"
            archive.addfile(link)
        for name, text in texts.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text))
    return buffer.getvalue()


@pytest.fixture(scope="module")
def engine():
    """Its client, its address, and the start of a command that runs in its network."""
    with Scratch("dockerd") as scratch:
        folder, host = scratch.path, f"unix://{scratch.path}/docker.sock"
        settings = {
            "hosts": [host],
            "data-root": f"{folder}/data",
            "storage-driver": "vfs",
            "iptables": False,
        }
        if b"version 20." in subprocess.run([PROGRAMS["dockerd"], "--version"], capture_output=True).stdout:
            settings["deprecated-key-path"] = f"{folder}/key.json"
        (folder / "daemon.json").write_text(json.dumps(settings))
        command = ["unshare", "--net", "--mount", "--pid", "--kill-child", "--mount-proc", "sh", "-ec", ENTER]
        command += ["sh", "dockerd", "--config-file", "daemon.json"]
        with Service(
            "dockerd", command, env={"PATH": PATH}, cwd=folder, log=folder / "log", scratch=scratch
        ) as daemon:
            daemon.ready(lambda: probe({"DOCKER_HOST": host}).state == "ready", 120)
            client = connect(host)
            client.api.import_image_from_data(local_image(), "local/box", "1")
            yield client, host, ["nsenter", f"--net=/proc/{daemon.pid}/ns/net"]
            client.close()


def start_nox(project, engine, tests):
    _, host, enter = engine
    keys = '[tool.nox-layers.layers.containers]\nssh-image = "local/box:1"\nworkers = 1'
    project.write({"pyproject.toml": keys, "tests/containers/test_it.py": tests})
    command = [*enter, sys.executable, "-m", "nox", "--no-venv", "-s", "containers"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    return subprocess.Popen(command, cwd=project.root, env=project.env | {"DOCKER_HOST": host}, **pipes)


def test_containers_and_the_ssh_target(project, engine):
    tests = """
        import subprocess, urllib.request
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
    assert (run.code, run.layer("containers")["counts"]["passed"]) == (0, 4), run
    assert engine[0].api.containers(all=True) == []


def test_kill_9_leaves_no_container(project, engine):
    tests = "import time\ndef test_it(ssh_target):\n    open('started', 'w').close()\n    time.sleep(600)"
    nox = start_nox(project, engine, tests)
    wait_for((project.root / "started").exists)
    assert len(engine[0].api.containers()) == 1
    nox.send_signal(signal.SIGKILL)
    project.finish(nox)
    wait_for(lambda: engine[0].api.containers(all=True) == [])
