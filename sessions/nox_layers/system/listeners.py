"""The servers that listen on this machine now.

Each is a line: ``tcp 6379 127.0.0.1 ID``, ``udp ...`` or ``unix ID /path``. On Linux the ID tells a server
from a later one with the same address.
"""

from __future__ import annotations

import _socket
import os
import sys
from io import FileIO

from nox_layers.system.addresses import as_ip

_NETLINK_SOCK_DIAG, _BY_FAMILY, _DUMP, _ERROR, _DONE = 4, 20, 0x301, 2, 3
_LISTEN, _UNCONNECTED = 10, 7


def snapshot() -> list[str]:
    """For nox's process, which has psutil."""
    if sys.platform == "darwin":
        return _from_netstat()  # There psutil needs root.
    try:
        return from_kernel()
    except OSError:
        import psutil

        protocols = {_socket.SOCK_STREAM: "tcp", _socket.SOCK_DGRAM: "udp"}
        return [
            f"{protocols[found.type]} {found.laddr[1]} {as_ip(found.laddr[0])} -"
            for found in psutil.net_connections()
            if found.laddr and not found.raddr
        ]


def from_kernel() -> list[str]:
    """Raises ``OSError`` where Linux's socket diagnostics are missing."""
    lines = [
        f"{name} {line}"
        for name, protocol, state in (("tcp", 6, _LISTEN), ("udp", 17, _UNCONNECTED))
        for family in (_socket.AF_INET, _socket.AF_INET6)
        for line in _diagnose(family, protocol, state)
    ]
    with FileIO("/proc/net/unix") as file:
        rows = [row.split(None, 7) for row in os.fsdecode(file.readall()).split("\n")[1:]]
    return lines + [f"unix {row[6]} {row[7]}" for row in rows if len(row) == 8]


def _diagnose(family: int, protocol: int, state: int) -> list[str]:
    """Ask as sock_diag(7) describes. /proc/net/tcp takes many times as long: it walks every connection."""
    if sys.platform != "linux":
        raise OSError("only Linux has socket diagnostics")
    from struct import pack, unpack_from

    lines: list[str] = []
    link = _socket.socket(_socket.AF_NETLINK, _socket.SOCK_RAW, _NETLINK_SOCK_DIAG)
    try:
        link.settimeout(5)
        link.send(pack("=IHH8xBB2xI48x", 72, _BY_FAMILY, _DUMP, family, protocol, 1 << state))
        while True:
            data, start = link.recv(1 << 16), 0
            while start < len(data):
                length, kind, status = unpack_from("=IH10xi", data, start)
                if kind in (_DONE, _ERROR):
                    # Many kernels are built without the UDP part.
                    if status and protocol == _socket.IPPROTO_TCP:
                        raise OSError(-status, os.strerror(-status))
                    return lines
                port, address = unpack_from("!H2x16s", data, start + 20)
                ip = as_ip(_socket.inet_ntop(family, address[:4] if family == _socket.AF_INET else address))
                lines.append(f"{port} {ip} {unpack_from('=I', data, start + 84)[0]}")
                start += length
    finally:
        link.close()


def _from_netstat() -> list[str]:
    import subprocess

    return parse_netstat(subprocess.run(["/usr/sbin/netstat", "-anW"], capture_output=True, text=True).stdout)


def parse_netstat(text: str) -> list[str]:
    """BSD's form, where a port follows a dot and a server's peer is ``*.*``."""
    lines = []
    for row in map(str.split, text.splitlines()):
        if len(row) > 4 and row[0][:3] in ("tcp", "udp") and row[4] == "*.*":
            host, _, port = row[3].rpartition(".")
            if port.isdecimal():
                lines.append(f"{row[0][:3]} {port} {as_ip(host) or '::'} -")
    return lines
