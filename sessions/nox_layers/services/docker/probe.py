"""Finds the Docker engine as the ``docker`` program does, and says within a time limit how it is."""

from __future__ import annotations

import contextlib
import math
import os
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal
from urllib.parse import urlsplit

from nox_layers import system
from nox_layers.durations import format_duration, parse_duration
from nox_layers.errors import UserError
from nox_layers.plugin.isolation.hosts import is_loopback, join
from nox_layers.system.processes import Child, find_program

if TYPE_CHECKING:
    import docker

TIMEOUT_VARIABLE = "NOX_LAYERS_DOCKER_PROBE_TIMEOUT"
_DEFAULT_TIMEOUT = 10.0

State = Literal["ready", "skipped", "absent", "refusing", "slow", "silent", "unsupported"]

_REMEDIES = {
    "absent": "install and start Docker, or set DOCKER_HOST to its socket",
    "refusing": "start the engine and check that you may use it (docker info)",
    "slow": f"wait until it has started, or raise {TIMEOUT_VARIABLE}",
    "silent": f"restart Docker, or raise {TIMEOUT_VARIABLE}",
    "unsupported": "set DOCKER_HOST to an engine on this machine: a socket, or plain tcp:// on loopback",
}


@dataclass(frozen=True)
class Probe:
    state: State
    #: The value for DOCKER_HOST. Use it for everything after the probe.
    host: str
    #: What was found, as a phrase for the user.
    text: str
    version: str = ""
    #: The user's files belong to root in its containers.
    is_rootless: bool = False

    @property
    def remedy(self) -> str:
        return _REMEDIES.get(self.state, "")

    def error(self) -> UserError:
        return UserError(f"{self.text}: {self.remedy}")

    def available(self) -> bool:
        """False if there is no engine. One that is there but broken raises ``UserError``."""
        if self.state not in ("ready", "skipped", "absent"):
            raise self.error()
        return self.state != "absent"


def probe(env: Mapping[str, str] = os.environ) -> Probe:
    """``env`` must have the user's own home folder, which holds their contexts, or else DOCKER_HOST."""
    limit = _limit(env)
    deadline = time.monotonic() + (limit or _DEFAULT_TIMEOUT)
    host = env.get("DOCKER_HOST", "").strip() or _ask_program(env, limit or _DEFAULT_TIMEOUT)
    if isinstance(host, Probe):
        return host
    try:
        host = _in_full(host, env)
    except ValueError as fault:
        # An ssh:// or tcp:// address may hold a password.
        return Probe("unsupported", host, f"the Docker engine at {host.rpartition('@')[2]} {fault}")
    if not limit:
        return Probe("skipped", host, f"{TIMEOUT_VARIABLE} is 0, so Docker was not probed")
    if host.startswith("unix://") and _is_missing(host.removeprefix("unix://")):
        return Probe("absent", host, f"no Docker engine at {host}")

    # Loading the SDK is our own delay, not the engine's.
    remaining = deadline - time.monotonic()
    import docker  # noqa: F401

    # A socket's timeout starts again with each byte, so only a thread can keep to a limit.
    found = [Probe("silent", host, f"the Docker engine at {host} did not answer in {format_duration(limit)}")]
    asker = threading.Thread(target=lambda: found.extend(_ask_engine(host, limit)), daemon=True)
    asker.start()
    asker.join(remaining)
    return found[-1]


def connect(host: str, timeout: float = 60) -> docker.DockerClient:
    """A client that has agreed on an API version with the engine."""
    import docker

    def client(version: str) -> docker.DockerClient:
        made = docker.DockerClient(base_url=host, version=version, timeout=math.ceil(timeout))
        made.api.trust_env = False  # A proxy could not reach a local engine.
        return made

    with contextlib.closing(client("1.41")) as first:
        return client(first.api.version(api_version=False)["ApiVersion"])


def explain(error: BaseException) -> str:
    """The engine's or the system's own words, without the layers that HTTP libraries wrap around them."""
    if explanation := getattr(error, "explanation", None):
        return str(explanation)
    cause = _root_cause(error)
    return getattr(cause, "strerror", None) or str(cause) or type(cause).__name__


def _limit(env: Mapping[str, str]) -> float:
    text = env.get(TIMEOUT_VARIABLE, "").strip()
    try:
        seconds = parse_duration(text if text[-1:].isalpha() else float(text or _DEFAULT_TIMEOUT))
    except ValueError:
        raise UserError(
            f"{TIMEOUT_VARIABLE} is {text!r}: give a number of seconds, or 0 to skip the probe"
        ) from None
    return min(seconds, 86400)


def _ask_program(env: Mapping[str, str], limit: float) -> str | Probe:
    if not find_program("docker", env, "."):
        return system.DOCKER_HOST
    command = ["docker", "context", "inspect", "--format", "{{.Endpoints.docker.Host}}"]
    pipe = subprocess.PIPE
    with Child(
        command, env=env, cwd=".", grace=0, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe
    ) as child:
        status = child.wait(limit)
    out, err = (stream.decode(errors="replace").strip() for stream in child.process.communicate())
    if status is None:
        return Probe("silent", "", f"`docker context inspect` did not answer in {format_duration(limit)}")
    if status:
        return Probe("refusing", "", f"`docker context inspect` failed ({err or f'status {status}'})")
    return out or system.DOCKER_HOST


def _in_full(host: str, env: Mapping[str, str]) -> str:
    """With the defaults that the ``docker`` program adds. A ``ValueError`` says why we cannot use it."""
    scheme, _, rest = host.rpartition("://")
    if scheme in ("unix", "npipe"):
        return (
            f"{scheme}://{os.path.abspath(rest) if scheme == 'unix' else rest}"
            if rest
            else system.DOCKER_HOST
        )
    try:
        address = urlsplit(f"//{rest}")
        name, port = address.hostname or "localhost", address.port or 2375
        if scheme not in ("", "tcp", "ssh", "http", "https") or rest.startswith("/"):
            raise ValueError(host)
    except ValueError:
        raise ValueError("is not an address that we know") from None
    if scheme == "ssh" or not (is_loopback(name) or name == "0.0.0.0"):
        raise ValueError("is remote, so its containers' loopback ports would be out of reach")
    if scheme == "https" or env.get("DOCKER_TLS_VERIFY") or env.get("DOCKER_TLS"):
        raise ValueError("needs TLS")
    return f"tcp://{join(name, port)}{address.path}"


def _is_missing(path: str) -> bool:
    try:
        os.stat(path)
    except OSError as error:
        return not isinstance(error, PermissionError)
    return False


def _ask_engine(host: str, limit: float) -> Iterator[Probe]:
    """What is known so far, after each answer."""
    engine = f"the Docker engine at {host}"
    try:
        with contextlib.closing(connect(host, limit + 1)) as client:
            yield Probe(
                "slow", host, f"{engine} is slow: it answered, but was not ready in {format_duration(limit)}"
            )
            # An engine that is starting or overloaded still tells its version, but stalls here.
            info = client.info()
        version, security = info.get("ServerVersion", ""), info.get("SecurityOptions") or []
        yield Probe("ready", host, f"Docker {version} at {host}", version, "name=rootless" in security)
    except Exception as error:
        if getattr(_root_cause(error), "winerror", None) == 2:  # Windows has no such pipe.
            yield Probe("absent", host, f"no Docker engine at {host}")
        else:
            yield Probe("refusing", host, f"{engine} refuses us ({explain(error)})")


def _root_cause(error: BaseException) -> BaseException:
    # A credential helper's own words are in the SDK's RuntimeError, not in its cause.
    while not isinstance(error, RuntimeError) and (cause := error.__cause__ or error.__context__):
        error = cause
    return error
