"""The project's own server, one for each worker. Any layer can ask for it."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from nox_layers.config.model import Command, Table
from nox_layers.durations import parse_duration
from nox_layers.errors import UserError
from nox_layers.kinds import Kind

if TYPE_CHECKING:
    from nox_layers.evidence.records import Record
    from nox_layers.services.app.server import ServerOptions
    from nox_layers.steps import Proceed
    from nox_layers.steps.launch import Launch

PLUGIN = "nox_layers.plugin.app.serving"
SHARED_VARIABLE = "E2E_BASE_URL"


class ServerKeys(Table, frozen=True):
    #: Starts the app on 127.0.0.1 at ``{port}``.
    serve: Command | None = None
    #: A path that answers GET with a status below 400 once the app is ready.
    ready: str | None = None
    #: For the seed command, the start and the reset-url, each.
    ready_timeout: str | float = "60s"
    #: Fills the database. Each test starts from the state that it leaves.
    seed: Command | None = None
    #: A path that gets a POST before each test, to reset what is not in the database.
    reset_url: str | None = None
    #: How many more ports each server has to itself, from ``{ports.first}`` to ``{ports.last}``.
    spare_ports: int = 10

    def __post_init__(self) -> None:
        parse_duration(self.ready_timeout)
        for key, command in (("serve", self.serve), ("seed", self.seed)):
            if command == []:
                raise ValueError(f'{key} is empty: write a command, as in ["python", "-m", "shop"]')
        for key, path in (("ready", self.ready), ("reset-url", self.reset_url)):
            if path is not None and not path.removeprefix("{app_url}").startswith("/"):
                raise ValueError(f"{key} is a path on the app's own server, as in '/health', not {path!r}")
        if not 0 <= self.spare_ports <= 1000:
            raise ValueError("spare-ports must be from 0 to 1000")


class Server(Kind):
    name = "server"
    keys = ServerKeys

    def run(self, launch: Launch, proceed: Proceed) -> Record:
        if not (launch.layer.options(ServerKeys).serve or shared_url(launch)):
            raise UserError(f"the server service has nothing to start: set `serve`, or {SHARED_VARIABLE}")
        return with_server(launch, proceed)


def shared_url(launch: Launch) -> str | None:
    """The address of a server that is already running, if the layer was pointed at one."""
    return (launch.env | launch.layer_env).get(SHARED_VARIABLE, "").strip().rstrip("/") or None


def with_server(launch: Launch, proceed: Proceed) -> Record:
    from dataclasses import asdict

    keys = launch.layer.options(ServerKeys)
    if PLUGIN in launch.plugins or "app_url" in launch.placeholders:
        return proceed(launch)
    if url := shared_url(launch):
        _use_shared(launch, url)
    elif keys.serve and launch.layer.runs_pytest:
        launch.plugins[PLUGIN] = asdict(_options(launch, keys))
    elif keys.serve:
        return _around_command(launch, proceed, _options(launch, keys))
    elif keys.seed or keys.reset_url or keys.ready:
        raise UserError("seed, ready and reset-url apply to a server that we start: set `serve` too")
    record = proceed(launch)
    if broken := next((finding for finding in record.findings if finding.kind == "broken"), None):
        record.status, record.reason, record.remedy = "failed", broken.text, None
    return record


def _options(launch: Launch, keys: ServerKeys) -> ServerOptions:
    from nox_layers.services.app.server import ServerOptions
    from nox_layers.services.sqlite_kept import guarded_places

    assert keys.serve
    launch.commands += filter(None, [keys.seed, keys.serve])

    def resolved(command: Command) -> Command:
        return [launch.virtualenv.python, *command[1:]] if command[0] == "python" else command

    return ServerOptions(
        serve=resolved(keys.serve),
        cwd=str(launch.layer.folder),
        ready=keys.ready and keys.ready.removeprefix("{app_url}"),
        timeout=parse_duration(keys.ready_timeout),
        seed=keys.seed and resolved(keys.seed),
        reset_url=keys.reset_url and keys.reset_url.removeprefix("{app_url}"),
        spare_ports=keys.spare_ports,
        guarded_places=guarded_places(launch),
    )


def _use_shared(launch: Launch, url: str) -> None:
    import socket

    from nox_layers.evidence.records import Finding
    from nox_layers.plugin.isolation import hosts

    try:
        host, port = hosts.url_address(url)
    except ValueError:
        host, port = "", None
    if not (host and port and url.lower().startswith(("http://", "https://"))):
        raise UserError(f"{SHARED_VARIABLE} is not an address: write it as in http://127.0.0.1:8000")
    address = hosts.join(host, port)
    # Another machine may be reachable only through a proxy, so the first test is left to find out.
    if hosts.is_loopback(host):
        try:
            socket.create_connection(("localhost" if host.endswith(".localhost") else host, port), 10).close()
        except OSError:
            raise UserError(
                f"nothing answers at {address}: start the server, or unset {SHARED_VARIABLE}"
            ) from None
    launch.allow(url)
    launch.env["APP_URL"] = launch.placeholders["app_url"] = url
    launch.findings.append(
        Finding("server", f"All workers share the server at {address}, which is never reset")
    )


def _around_command(launch: Launch, proceed: Proceed, options: ServerOptions) -> Record:
    """A command has no workers, so it gets one server for its whole run."""
    from contextlib import closing

    from nox_layers.evidence.records import Finding
    from nox_layers.services.app.server import App

    log = launch.folder / "server.log"
    with closing(App(options)) as app:
        # A {db_path} that is already there has been migrated.
        launch.placeholders = app.placeholders | launch.placeholders
        launch.env["APP_URL"] = app.url
        launch.allow(*app.addresses)
        app.boot(log, launch.process_env(), launch.placeholders)
        record = proceed(launch)
    if record.status == "passed":
        os.remove(log)
    else:
        record.findings.append(Finding("server-log", "The server's whole log", path=log.name, quiet=True))
    return record


KIND = Server()
