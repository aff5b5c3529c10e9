"""Starts labelled containers that publish on loopback only, and removes them."""

from __future__ import annotations

import contextlib
import functools
import io
import os
import tarfile
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from docker.errors import ImageNotFound

from nox_layers.errors import UserError
from nox_layers.plugin.isolation import allow
from nox_layers.services.docker import ownership
from nox_layers.services.docker.container import LOOPBACK, Container, asking
from nox_layers.services.docker.probe import connect
from nox_layers.services.lifecycle import ServiceError, free_port
from nox_layers.terminal import progress

_PORT_TRIES = 4
_PORT_TAKEN = ("already allocated", "already in use", "not available")


class Engine:
    """The containers of one process. They end with the ``with`` block, or with the process.

    ``host`` comes from the probe. Opening an engine sweeps away what dead runs left on it.
    """

    def __init__(self, host: str) -> None:
        self.host = host
        self._process = os.getpid()
        self._owner: ownership.Owner | None = None
        with asking(f"cannot use the Docker engine at {host}"):
            self.client = connect(host)
        self.sweep()

    @property
    def owner(self) -> ownership.Owner:
        self._owner = self._owner or ownership.Owner(self.host)
        return self._owner

    def sweep(self) -> None:
        with asking("cannot remove the containers of dead runs"):
            ownership.sweep(self.client)

    def fetch(self, image: str, who: str) -> None:
        """Pull it, with a line that says so, unless the engine has it."""
        with asking(f"cannot look for {image}"):
            try:
                self.client.images.get(image)
            except ImageNotFound:
                with progress(f"{who}: pulling {image}"):
                    self._pull(image)

    def _pull(self, image: str, platform: str | None = None) -> None:
        with asking(f"cannot pull {image}"):
            # A pull that fails midway says so only inside its stream.
            for event in self.client.api.pull(image, stream=True, decode=True, platform=platform):
                if problem := event.get("errorDetail", {}).get("message") or event.get("error"):
                    raise ServiceError(f"cannot pull {image}: {problem}")

    def start(
        self,
        image: str,
        command: Sequence[str] | str | None = None,
        *,
        env: Mapping[str, str] | None = None,
        ports: Iterable[int] = (),
        files: Mapping[str, str | bytes] | None = None,
        labels: Mapping[str, str] | None = None,
        **options: Any,
    ) -> Container:
        """Start a container; ``Container.ready`` waits for it. ``options`` are the SDK's, for ``create``.

        ``files`` maps absolute paths to contents, written before it starts with no need for a mount.
        """
        # The SDK's own forms, such as {"80/tcp": 8080}, would publish on every address.
        inner = [] if isinstance(ports, (Mapping, str, int)) else list(ports)
        if (ports and not inner) or options.get("publish_all_ports") or not all(map(_is_port, inner)):
            raise UserError("containers publish on loopback only: list their own ports, as in ports=[6379]")
        options = {
            "detach": True,
            "environment": dict(env or {}),
            **options,
            "labels": {**(labels or {}), **self.owner.labels},
        }
        tries = _PORT_TRIES
        while True:
            try:
                # The engine would choose new ports at each restart, so we choose them.
                return self._start(
                    image, command, {port: free_port() for port in inner}, files or {}, options
                )
            except ServiceError as error:
                tries -= 1
                if not (tries and inner and any(words in str(error) for words in _PORT_TAKEN)):
                    raise

    def _start(
        self,
        image: str,
        command: Sequence[str] | str | None,
        ports: dict[int, int],
        files: Mapping[str, str | bytes],
        options: dict[str, Any],
    ) -> Container:
        bindings: dict[str, Any] = {f"{inner}/tcp": (LOOPBACK, outer) for inner, outer in ports.items()}
        words = command if command is None or isinstance(command, str) else list(command)
        with contextlib.ExitStack() as undo, asking(f"cannot start {image}"):
            create = functools.partial(self.client.containers.create, image, words, ports=bindings, **options)
            try:
                sdk = create()
            except ImageNotFound:  # Also when it is there only for another platform.
                self._pull(image, options.get("platform"))
                sdk = create()
            container = undo.enter_context(Container(self.client, sdk, image, ports))
            if files:
                sdk.put_archive("/", _archive(files))
            sdk.start()
            allow(os.environ, *(f"{LOOPBACK}:{port}" for port in ports.values()))
            undo.pop_all()
        return container

    def close(self) -> None:
        if self._process != os.getpid():
            return
        with contextlib.closing(self.client):
            if self._owner:
                # If this fails the owner stays, so that its watchdog tries again as we exit.
                with asking("cannot remove our containers"):
                    ownership.remove_owned(self.client, self._owner.labels[ownership.OWNER])
                self._owner.close()
                self._owner = None

    def __enter__(self) -> Engine:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def _is_port(port: object) -> bool:
    return isinstance(port, int) and 0 < port < 65536


def _archive(files: Mapping[str, str | bytes]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path, content in files.items():
            data = content.encode() if isinstance(content, str) else content
            entry = tarfile.TarInfo(path.lstrip("/"))
            entry.size, entry.mode = len(data), 0o755 if data.startswith(b"#!") else 0o644
            archive.addfile(entry, io.BytesIO(data))
    return buffer.getvalue()
