"""Labels that tie a container to a living process, and the removal of those that outlive it.

Run as a program, this removes the containers of an owner that has died.
"""

from __future__ import annotations

import contextlib
import socket
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

from nox_layers.services.docker.probe import connect
from nox_layers.services.scratch import Scratch, is_live
from nox_layers.system.watchdog import Watchdog

if TYPE_CHECKING:
    import docker

OWNER = "nox-layers.owner"
MACHINE = "nox-layers.machine"


class Owner:
    """Containers with its ``labels`` are removed if this process dies before ``close``."""

    def __init__(self, host: str) -> None:
        self.scratch = Scratch("containers")
        self.labels = {OWNER: str(self.scratch.path), MACHINE: _machine(self.scratch.path)}
        self._watchdog = Watchdog(__name__, host, self.labels[OWNER])

    def close(self) -> None:
        self._watchdog.dismiss()
        self.scratch.close()


def sweep(client: docker.DockerClient) -> None:
    """Remove the containers whose owner ran on this machine and has died."""
    for container in client.api.containers(all=True, filters={"label": OWNER}):
        labels = container["Labels"]
        folder = Path(labels[OWNER])
        if labels.get(MACHINE) == _machine(folder) and not is_live(folder):
            remove(client, container["Id"])


def remove_owned(client: docker.DockerClient, owner: str) -> None:
    for container in client.api.containers(all=True, filters={"label": f"{OWNER}={owner}"}):
        remove(client, container["Id"])


def remove(client: docker.DockerClient, container: str) -> None:
    from docker.errors import APIError

    try:
        client.api.remove_container(container, v=True, force=True)
    except APIError as error:
        if error.status_code not in (404, 409):  # It has gone, or another run is removing it.
            raise


def _machine(folder: Path) -> str:
    """CI jobs may share an engine but not their files, so each would take the other's owner for dead."""
    with contextlib.suppress(OSError):
        return f"{socket.gethostname()} {folder.parent.stat().st_dev}"
    return "elsewhere"


def _clean_up(host: str, owner: str) -> None:
    client = connect(host)
    remove_owned(client, owner)
    # The engine finishes a request to create a container even though its sender has died.
    time.sleep(1)
    remove_owned(client, owner)


if __name__ == "__main__":
    _clean_up(*sys.argv[1:])
