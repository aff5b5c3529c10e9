"""Entries of an allow-list, and the addresses that they match."""

from __future__ import annotations

import os
from collections.abc import Mapping

from nox_layers.system.addresses import as_ip

#: Loopback servers that started during the run.
DEFAULT = "@default"
#: Every host but this machine.
OUTSIDE = "@outside"
ANYWHERE = "*"

_LOCALHOST = {"", "localhost", "127.0.0.1", "::1", "0.0.0.0", "::"}
_SCHEME_PORTS = {"http": 80, "ws": 80, "https": 443, "wss": 443, "postgres": 5432, "postgresql": 5432}


def plain(host: str) -> str:
    """One spelling for a host."""
    if not host.isascii():
        host = host.encode("idna").decode()
    return as_ip(host) or host.lower().rstrip(".")


def is_loopback(host: str) -> bool:
    return (
        host in _LOCALHOST or host.endswith(".localhost") or (host.startswith("127.") and bool(as_ip(host)))
    )


def join(host: str, port: int | None) -> str:
    if port is None:
        return host
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def split(entry: str) -> tuple[str, str]:
    """The host and the port, which may be empty."""
    if entry.startswith("["):
        host, _, rest = entry[1:].partition("]")
        return host, rest.removeprefix(":")
    host, _, port = entry.partition(":")
    return (entry, "") if ":" in port else (host, port)


def url_address(url: str) -> tuple[str, int | None]:
    from urllib.parse import urlsplit

    parts = urlsplit(url if "://" in url else f"http://{url}")
    return plain(parts.hostname or ""), parts.port or _SCHEME_PORTS.get(parts.scheme.partition("+")[0])


def url_entry(url: str) -> str:
    scheme, _, rest = url.partition("://")
    if scheme.endswith("unix"):
        return rest
    host, port = url_address(url)
    return join(host or "localhost", port)


def outside(env: Mapping[str, str], *ports: int) -> list[str]:
    """The entries that open the outside world, which may lie behind a proxy on this machine."""
    entries = [f"{OUTSIDE}:{port}" for port in ports] or [OUTSIDE]
    for name in ("http_proxy", "https_proxy", "all_proxy"):
        for url in filter(None, (env.get(name), env.get(name.upper()))):
            try:
                entries.append(url_entry(url))
            except ValueError:  # No client can use it either.
                continue
    return entries


def check_entry(entry: str) -> None:
    """Raise ``ValueError`` unless a user's entry is well formed."""
    import re

    host, port = split(entry)
    name = r"\*|(\*\.)?([\w-]{1,63}\.)*(?![\d.]+$)[\w-]{1,63}\.?"
    is_ip = (":" in host or re.fullmatch(r"(\d{1,3}\.){3}\d{1,3}", host)) and as_ip(host)
    try:
        good_host = host in (DEFAULT, OUTSIDE) or is_ip or (re.fullmatch(name, host) and plain(host))
        good_port = not entry.endswith(":") if not port else port.isdecimal() and 0 < int(port) < 65536
    except ValueError:
        good_host, good_port = None, False
    good_brackets = entry[:1] != "[" or re.fullmatch(r"\[.+\](:.+)?", entry)
    well_formed = entry.startswith(("/", "@/")) or (good_host and good_port and good_brackets)
    if not (well_formed and entry.isprintable()):
        raise ValueError(
            f"{entry!r} is not an allow-hosts entry: write a host or host:port, as in 'api.example.com', "
            f"'127.0.0.1:6379' or '[::1]:6379', a Unix socket's absolute path, or {DEFAULT!r}"
        )


class Hosts:
    """A parsed list, from text with one entry a line."""

    def __init__(self, text: str) -> None:
        self._paths: list[str] = []
        self._ports: dict[str, set[int | None]] = {}
        for entry in filter(None, text.splitlines()):
            if entry[0] == "/":
                self._paths.append(os.path.realpath(entry))
            elif entry[0] == "@" and split(entry)[0] not in (DEFAULT, OUTSIDE):
                self._paths.append(entry)
            else:
                host, port = split(entry)
                self._ports.setdefault(_key(plain(host)), set()).add(int(port) if port else None)

    def ports(self, host: str) -> set[int | None]:
        """The ports listed for ``host``, where ``None`` is any."""
        labels = host.split(".")
        patterns = (".".join(["*", *labels[start:]]) for start in range(1, len(labels) + 1))
        return {port for key in (_key(host), *patterns) for port in self._ports.get(key, ())}

    def has(self, host: str, port: int | None) -> bool:
        return not self.ports(host).isdisjoint((None, port))

    def has_path(self, path: str) -> bool:
        return None in self._ports.get(ANYWHERE, ()) or any(
            listed in (path, os.path.dirname(path)) for listed in self._paths
        )


def _key(host: str) -> str:
    # Clients try ::1 and 127.0.0.1 in turn for one server.
    return "localhost" if host in _LOCALHOST else host
