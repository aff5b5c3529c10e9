"""Docker's own engine, started in namespaces of its own, with local/box:1, an image of local files."""

import contextlib
import io
import json
import os
import re
import shutil
import subprocess
import tarfile

from nox_layers.services.docker.probe import connect, probe
from nox_layers.services.lifecycle import Service
from nox_layers.services.scratch import Scratch

PATH = f"{os.environ['PATH']}:/usr/sbin"
PROGRAMS = {
    name: shutil.which(name, path=PATH) for name in ("dockerd", "busybox", "sshd", "ssh", "ip", "unshare")
}

IS_POSSIBLE = all(PROGRAMS.values()) and os.geteuid() == 0
NEEDS = "needs root, and Debian's docker.io, busybox-static, openssh-server and iproute2"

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


@contextlib.contextmanager
def real_engine():
    """Its client, its address, and the start of a command that runs beside it, as on its machine."""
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
            spaces = f"/proc/{daemon.pid}/ns"
            enter = ["nsenter", f"--net={spaces}/net", f"--pid={spaces}/pid_for_children"]
            yield client, host, [*enter, "unshare", "--mount-proc"]
            client.close()
