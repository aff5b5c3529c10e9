"""The guard on Python's own sockets and name lookups."""

from __future__ import annotations

import _socket
import functools
from collections.abc import Callable

from nox_layers.plugin.isolation import policy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_INET = (_socket.AF_INET, _socket.AF_INET6)


def check_address(sock: Any, address: Any) -> None:
    """An address of the wrong form is left for the real call to complain of."""
    if sock.family in _INET:
        if isinstance(address, tuple) and len(address) > 1 and isinstance(address[0], (str, bytes)):
            policy.check_host(address[0], address[1], "udp" if sock.type == _socket.SOCK_DGRAM else "tcp")
    elif sock.family == getattr(_socket, "AF_UNIX", None) and address and isinstance(address, (str, bytes)):
        policy.check_path(address)


def checked(real: Callable[..., Any], check: Callable[..., object]) -> Callable[..., Any]:
    """``real``, after ``check`` has seen the same arguments."""

    @functools.wraps(real)
    def call(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        check(*args, **kwargs)
        return real(*args, **kwargs)

    return call


def patch_socket(module: Any) -> None:
    _patch_class(module.socket)
    real = _socket.getaddrinfo
    if module.gethostbyname is not _socket.gethostbyname or hasattr(real, "__wrapped__"):
        return  # A second copy of the module: its lookups are guarded already.

    @functools.wraps(real)
    def getaddrinfo(
        host: Any, port: Any, family: int = 0, type: int = 0, proto: int = 0, flags: int = 0
    ) -> Any:
        if isinstance(host, (str, bytes)) and not flags & _socket.AI_NUMERICHOST:
            policy.check_lookup(host, port)
        found = real(host, port, family, type, proto, flags)
        policy.resolved(host, (str(each[4][0]) for each in found))
        return found

    def by_name(name: str, addresses: Callable[[Any], list[str]]) -> Callable[[str], Any]:
        look_up = checked(getattr(_socket, name), policy.check_lookup)

        @functools.wraps(look_up)
        def call(host: str) -> Any:
            policy.resolved(host, addresses(found := look_up(host)))
            return found

        return call

    _socket.getaddrinfo = getaddrinfo
    for name, function in {
        "gethostbyname": by_name("gethostbyname", lambda found: [found]),
        "gethostbyname_ex": by_name("gethostbyname_ex", lambda found: found[2]),
        "gethostbyaddr": checked(_socket.gethostbyaddr, lambda host: policy.check_lookup(host, reverse=True)),
        "getnameinfo": checked(_socket.getnameinfo, check_name_info),
    }.items():
        setattr(_socket, name, function)
        setattr(module, name, function)


def check_name_info(sockaddr: Any, flags: int = 0) -> None:
    policy.check_lookup(sockaddr[0], reverse=not flags & _socket.NI_NUMERICHOST)


def patch_gevent(module: Any) -> None:
    _patch_class(module.socket)


def patch_proactor(module: Any) -> None:
    """Windows' event loop connects without the socket's own method."""
    proactor = module.IocpProactor
    proactor.connect = checked(proactor.connect, lambda self, conn, address: check_address(conn, address))


def _patch_class(cls: Any) -> None:
    connect_ex = cls.connect_ex

    @functools.wraps(connect_ex)
    def returning_errno(self: Any, address: Any) -> Any:
        try:
            check_address(self, address)
        except ConnectionRefusedError as error:
            return error.errno
        return connect_ex(self, address)

    cls.connect_ex = returning_errno
    cls.connect = checked(cls.connect, check_address)
    cls.sendto = checked(cls.sendto, lambda self, *args: check_address(self, args[-1] if args[1:] else None))
    if hasattr(cls, "sendmsg"):
        cls.sendmsg = checked(cls.sendmsg, lambda self, *args, **_: check_address(self, (*args[3:], None)[0]))
