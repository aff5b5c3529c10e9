"""IP addresses, as this system parses them. It imports faster than ``ipaddress``."""

from __future__ import annotations

import _socket


def as_ip(host: str) -> str | None:
    """The one spelling of an IP address, or ``None`` for a name."""
    try:
        if ":" not in host:
            return _socket.inet_ntoa(_socket.inet_aton(host))
        packed = _socket.inet_pton(_socket.AF_INET6, host.partition("%")[0])
    except (OSError, ValueError):
        return None
    if packed.startswith(bytes(10) + b"\xff\xff"):
        return _socket.inet_ntoa(packed[12:])
    return _socket.inet_ntop(_socket.AF_INET6, packed)
