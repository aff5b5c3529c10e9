"""An SSH server in a container, with keys that are made for it and go with it."""

from __future__ import annotations

import socket
import subprocess
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nox_layers.errors import UserError
from nox_layers.system.folders import remove

if TYPE_CHECKING:
    from nox_layers.services.docker.container import Container
    from nox_layers.services.docker.engine import Engine

DEFAULT_IMAGE = "alpine:3"
#: The target's name in its ssh_config.
ALIAS = "target"

_PREPARE = """set -e
PATH="$PATH:/usr/sbin"
command -v sshd >/dev/null || apk add --no-cache openssh-server ||
    { apt-get update && apt-get install -y --no-install-recommends openssh-server; } ||
    { echo "this image has no sshd and cannot install one: set ssh-image to one that has"; exit 1; }
mkdir -p /run/sshd
chmod 600 /nox-layers/host
# sshd turns away a locked account, whatever its key.
sed -i 's/^root:!/root:*/' /etc/shadow || true
exec "$(command -v sshd)" -D -e -f /nox-layers/sshd_config
"""

_SERVER = """HostKey /nox-layers/host
AuthorizedKeysFile /nox-layers/client.pub
AuthenticationMethods publickey
PermitRootLogin prohibit-password
StrictModes no
Subsystem sftp internal-sftp
"""

_CLIENT = """Host {alias}
    HostName {host}
    Port {port}
    User root
    IdentityFile "{folder}/client"
    IdentitiesOnly yes
    IdentityAgent none
    UserKnownHostsFile "{folder}/known_hosts"
    StrictHostKeyChecking yes
    BatchMode yes
    LogLevel ERROR
"""


class SshTarget:
    """Only ``key`` opens it, and ``known_hosts`` pins it. Nothing in the user's ~/.ssh is read or written."""

    user = "root"

    def __init__(self, engine: Engine, image: str = DEFAULT_IMAGE) -> None:
        self._folder = folder = Path(tempfile.mkdtemp(dir=engine.owner.scratch.path))
        self.key, self.known_hosts = folder / "client", folder / "known_hosts"
        self.config = folder / "ssh_config"
        for name in ("client", "host"):
            _openssh(
                ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", str(folder / name)],
                check=True,
            )
        files = {f"/nox-layers/{name}": (folder / name).read_text() for name in ("host", "client.pub")}
        files["/nox-layers/sshd_config"] = _SERVER
        self.container = engine.start(
            image, [_PREPARE], ports=[22], files=files, entrypoint=["sh", "-c"], user="0"
        )
        self.host, self.port = self.container.host, self.container.port()
        self.known_hosts.write_text(f"[{self.host}]:{self.port} {(folder / 'host.pub').read_text()}")
        settings = _CLIENT.format(alias=ALIAS, host=self.host, port=self.port, folder=folder.as_posix())
        self.config.write_text(settings, encoding="utf-8")

    @property
    def command(self) -> list[str]:
        """The start of a command line that runs something on the target."""
        return ["ssh", "-F", str(self.config), ALIAS]

    def ready(self, timeout: str | float = 120) -> None:
        self.container.ready(_greets, timeout)

    def run(self, script: str, *, input: str = "", timeout: float = 60) -> subprocess.CompletedProcess[str]:
        """Run a shell command over SSH. A status of 255 means that the connection failed."""
        return _openssh([*self.command, "--", script], input=input, timeout=timeout)

    def remove(self) -> None:
        remove(self._folder)
        self.container.remove()


def _greets(container: Container) -> bool:
    with socket.create_connection((container.host, container.port()), timeout=5) as connection:
        return connection.recv(4) == b"SSH-"


def _openssh(command: list[str], **options: Any) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", **options)
    except FileNotFoundError:
        raise UserError(f"ssh_target needs {command[0]}: install the OpenSSH client") from None
