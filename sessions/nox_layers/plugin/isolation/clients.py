"""The guard on clients that bypass Python's sockets: libpq, uvloop and libcurl."""

from __future__ import annotations

import _socket
import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from nox_layers import system
from nox_layers.plugin.isolation import databases, hosts, policy
from nox_layers.plugin.isolation.sockets import check_address, check_name_info, checked

_LIBPQ_KEYS = {
    "host": "PGHOST",
    "hostaddr": "PGHOSTADDR",
    "port": "PGPORT",
    "service": "PGSERVICE",
    "dbname": "PGDATABASE",
    "user": "PGUSER",
    "options": "PGOPTIONS",
}


def report_unguarded(module: Any) -> None:
    policy.note(
        "unguarded", f"{module.__name__} opens its own connections, which the network guard cannot see"
    )


@contextlib.contextmanager
def _raising_as(kind: type[Exception]) -> Iterator[None]:
    """Make a refusal the client's own error too, which is what its callers catch."""
    try:
        yield
    except OSError as error:
        both = kind if issubclass(kind, OSError) else type(kind.__name__, (kind, OSError), {})
        raise both(error.strerror) from None


def check_libpq(given: Mapping[str, Any]) -> None:
    """Check every server that libpq may try: arguments win over a service file, and that over variables."""
    keys = {key: str(given[key]) for key in _LIBPQ_KEYS if given.get(key) is not None}
    from_env = {key: os.environ.get(name, "") for key, name in _LIBPQ_KEYS.items()}
    keys = {**from_env, **_libpq_service(keys.get("service", from_env["service"])), **keys}
    names, addresses, ports = (keys[key].split(",") for key in ("host", "hostaddr", "port"))
    for index in range(max(len(names), len(addresses))):
        name, address = "".join(names[index : index + 1]), "".join(addresses[index : index + 1])
        port = ports[min(index, len(ports) - 1)].strip() or "5432"
        if not port.isdecimal():
            continue
        databases.check_libpq(name or address, int(port), keys)
        if address and name and policy.listed().has(hosts.plain(name), int(port)):
            continue
        for host in [address or name] if address or name else system.LIBPQ_HOSTS:
            if host.startswith("@") or os.path.isabs(host):
                policy.check_path(("\0" + host[1:] if host[0] == "@" else host) + f"/.s.PGSQL.{port}")
            else:
                policy.check_host(host, int(port))


def _libpq_service(name: str) -> Mapping[str, str]:
    if not name:
        return {}
    import configparser

    system = os.path.join(os.environ.get("PGSYSCONFDIR", "/etc/postgresql-common"), "pg_service.conf")
    for file in (os.environ.get("PGSERVICEFILE") or os.path.expanduser("~/.pg_service.conf"), system):
        services = configparser.ConfigParser(interpolation=None, strict=False, allow_no_value=True)
        services.read(file, encoding="utf-8")
        if services.has_section(name):
            return dict(services[name])
    return {}


def patch_psycopg(module: Any) -> None:
    from psycopg import OperationalError
    from psycopg.conninfo import conninfo_to_dict

    def check(cls: Any, conninfo: str = "", **kwargs: Any) -> None:
        given = conninfo_to_dict(conninfo, **{key: kwargs[key] for key in _LIBPQ_KEYS if key in kwargs})
        with _raising_as(OperationalError):
            check_libpq(given)

    if module.__name__.endswith("async"):
        module.AsyncConnection.connect = classmethod(_async(module.AsyncConnection.connect.__func__, check))
    else:
        module.Connection.connect = classmethod(checked(module.Connection.connect.__func__, check))


def patch_psycopg2(module: Any) -> None:
    # Its errors have a layout of their own in C, so none can be an OSError too.
    module._connect = checked(module._connect, lambda dsn, **_: check_libpq(module.extensions.parse_dsn(dsn)))


def _async(real: Callable[..., Any], check: Callable[..., object]) -> Callable[..., Any]:
    @functools.wraps(real)
    async def call(*args: Any, **kwargs: Any) -> Any:
        check(*args, **kwargs)
        return await real(*args, **kwargs)

    return call


def patch_uvloop(module: Any) -> None:
    loop = module.Loop
    real_getaddrinfo, real_endpoint = loop.getaddrinfo, loop.create_datagram_endpoint

    def connection(self: Any, protocol_factory: Any, host: Any = None, port: Any = None, **_: Any) -> None:
        if str(port).isdecimal():
            policy.check_host(host, int(port))
        elif port is not None:
            policy.check_host(host, _socket.getservbyname(port))

    def unix_connection(self: Any, protocol_factory: Any, path: Any = None, **_: Any) -> None:
        if path:
            policy.check_path(path)

    async def getaddrinfo(self: Any, host: Any, port: Any, **kwargs: Any) -> Any:
        policy.check_lookup(host, port)
        found = await real_getaddrinfo(self, host, port, **kwargs)
        policy.resolved(host, (each[4][0] for each in found))
        return found

    async def endpoint(
        self: Any, protocol_factory: Any, local_addr: Any = None, remote_addr: Any = None, **kwargs: Any
    ) -> Any:
        if isinstance(remote_addr, tuple):
            policy.check_host(remote_addr[0], remote_addr[1], "udp")
        return await real_endpoint(self, protocol_factory, local_addr, remote_addr, **kwargs)

    loop.getaddrinfo, loop.create_datagram_endpoint = getaddrinfo, endpoint
    loop.create_connection = _async(loop.create_connection, connection)
    loop.create_unix_connection = _async(loop.create_unix_connection, unix_connection)
    loop.sock_connect = _async(loop.sock_connect, lambda self, sock, address: check_address(sock, address))
    loop.getnameinfo = _async(
        loop.getnameinfo, lambda self, *args, **kwargs: check_name_info(*args, **kwargs)
    )


def patch_curl(module: Any) -> None:
    option, real = module.CurlOpt, module.Curl.setopt

    @functools.wraps(real)
    def setopt(self: Any, name: int, value: Any) -> Any:
        if name == option.HEADERDATA:
            value = _Redirects(self, value)
        elif name == option.FOLLOWLOCATION:
            self._nox_layers_follows = bool(value)
        elif value and isinstance(value, (str, bytes)):
            if name == option.URL:
                self._nox_layers_url = os.fsdecode(value)
            if name in (option.URL, option.PROXY):
                _check_curl(os.fsdecode(value))
            elif name == option.UNIX_SOCKET_PATH:
                _check_curl(f"unix://{os.fsdecode(value)}")
        return real(self, name, value)

    module.Curl.setopt = setopt


def _check_curl(url: str) -> None:
    errors = sys.modules.get("curl_cffi.requests.exceptions")
    try:
        host, port = hosts.url_address(url)
    except ValueError:  # libcurl refuses it too, in its own words.
        return
    with _raising_as(errors.ConnectionError if errors else ConnectionRefusedError):
        if url.startswith("unix://"):
            policy.check_path(url.removeprefix("unix://"))
        elif not url.startswith("file:"):
            policy.check_host(host, port or 0)


class _Redirects:
    """Sees each header on its way to the buffer. An exception here stops libcurl before it follows one."""

    def __init__(self, curl: Any, buffer: Any) -> None:
        # Not the handle itself, which a cycle would keep open.
        self._state, self._buffer, self._redirected = vars(curl), buffer, False

    def write(self, line: bytes) -> Any:
        from urllib.parse import urljoin

        if line.startswith(b"HTTP/"):
            self._redirected = line.partition(b" ")[2].startswith(b"3")
        elif self._redirected and line[:9].lower() == b"location:" and self._state.get("_nox_layers_follows"):
            url = urljoin(self._state.get("_nox_layers_url", ""), line[9:].decode("latin-1").strip())
            self._state["_nox_layers_url"] = url
            _check_curl(url)
        return self._buffer.write(line)
