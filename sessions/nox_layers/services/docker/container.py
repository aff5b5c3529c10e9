"""One started container: its addresses, its readiness and its log."""

from __future__ import annotations

import contextlib
import socket
import subprocess
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from docker.errors import DockerException

from nox_layers.durations import format_duration, parse_duration
from nox_layers.errors import UserError
from nox_layers.services.docker import ownership
from nox_layers.services.docker.probe import explain
from nox_layers.services.lifecycle import ServiceError, poll
from nox_layers.system.ports import container_listens

if TYPE_CHECKING:
    import docker
    import docker.models.containers

LOOPBACK = "127.0.0.1"


@contextlib.contextmanager
def asking(failure: str) -> Iterator[None]:
    """Turn the SDK's errors into one sentence, which ends with the engine's own words."""
    try:
        yield
    except (DockerException, OSError) as error:
        raise ServiceError(f"{failure}: {explain(error)}") from None


class Container:
    """Removed, with its anonymous volumes, on leaving the ``with`` block."""

    host = LOOPBACK

    def __init__(
        self,
        client: docker.DockerClient,
        sdk: docker.models.containers.Container,
        image: str,
        ports: dict[int, int],
    ) -> None:
        #: The SDK's own object, for whatever is missing here.
        self.sdk = sdk
        self.image = image
        self._client, self._ports = client, ports
        self._readiness: tuple[str | Callable[[Container], object] | None, str | float] = (None, 60)
        self._earlier_log = 0

    def port(self, inner: int | None = None) -> int:
        """Where a port of the container is on ``host``, restarts included. A sole port needs no naming."""
        if inner is None and len(self._ports) == 1:
            (inner,) = self._ports
        if inner not in self._ports:
            raise UserError(f"name one of the ports that {self.image} was started with: {list(self._ports)}")
        return self._ports[inner]

    def ready(
        self, sign: str | Callable[[Container], object] | None = None, timeout: str | float = 60
    ) -> None:
        """Wait for text in the log or a true answer; by default, for its ports and its health check."""
        self._readiness = (sign, timeout)
        seconds = parse_duration(timeout)

        def check() -> object:
            state = self._state()
            if not state["Running"]:
                raise self.error(f"exited with status {state['ExitCode']} before it was ready")
            if isinstance(sign, str):
                return sign in self.logs()[self._earlier_log :]
            if sign:
                return sign(self)
            if (state.get("Health") or {}).get("Status") in ("starting", "unhealthy"):
                return False
            return all(
                container_listens(str(self.sdk.id), state["Pid"], inner) or _is_served(outer)
                for inner, outer in self._ports.items()
            )

        if not poll(check, seconds):
            checks = (self.sdk.attrs["State"].get("Health") or {}).get("Log")
            why = f"its health check said {checks[-1]['Output'].strip()!r}; " if checks else ""
            raise self.error(
                f"was not ready after {format_duration(seconds)} ({why}raise timeout, if it needs longer)"
            )

    def restart(self) -> None:
        """Kill it if it runs, start it again and wait as before. Its files and ports stay."""
        self.stop()
        self._earlier_log = len(self.logs())
        with asking(f"cannot start {self.image} again"):
            self.sdk.start()
        self.ready(*self._readiness)

    def stop(self, grace: int = 0) -> None:
        with asking(f"cannot stop {self.image}"):
            self.sdk.stop(timeout=grace)

    def run(self, command: Sequence[str] | str, **options: Any) -> subprocess.CompletedProcess[str]:
        """Run a command inside. A string goes to ``sh``."""
        words = ["sh", "-c", command] if isinstance(command, str) else list(command)
        with asking(f"cannot run {words[0]} in {self.image}"):
            result: Any = self.sdk.exec_run(words, demux=True, **options)
        out, err = ((stream or b"").decode(errors="replace") for stream in result.output)
        return subprocess.CompletedProcess(words, result.exit_code, out, err)

    def follow(self, write: Callable[[bytes], object]) -> int:
        """Pass on its output until it ends, and return its exit status."""
        with asking(f"lost sight of {self.image}"):
            for chunk in self.sdk.logs(stream=True, follow=True):
                write(chunk)
            return int(self.sdk.wait()["StatusCode"])

    def logs(self, lines: int | None = None) -> str:
        with asking(f"cannot read the log of {self.image}"):
            return self.sdk.logs(tail=lines or "all").decode(errors="replace")

    def error(self, happened: str) -> ServiceError:
        tail = self.logs(20).strip()
        return ServiceError(f"{self.image} {happened}" + (f"; its log ends:\n{tail}" if tail else ""))

    def remove(self) -> None:
        with asking(f"cannot remove {self.image}"):
            ownership.remove(self._client, str(self.sdk.id))

    def _state(self) -> dict[str, Any]:
        with asking(f"lost sight of {self.image}"):
            self.sdk.reload()
        return dict(self.sdk.attrs["State"])

    def __enter__(self) -> Container:
        return self

    def __exit__(self, *error: object) -> None:
        self.remove()


def _is_served(port: int) -> bool:
    """Docker's proxy accepts every connection, and hangs up at once if nothing listens behind it."""
    with socket.create_connection((LOOPBACK, port), timeout=2) as connection:
        connection.settimeout(0.25)
        try:
            return bool(connection.recv(1))
        except TimeoutError:
            return True
