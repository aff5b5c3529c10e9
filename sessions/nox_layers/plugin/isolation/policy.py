"""Decides what a process may reach, and notes what it may not."""

from __future__ import annotations

import _socket
import errno
import functools
import os
import sys
from collections.abc import Iterable
from io import FileIO

from nox_layers import system
from nox_layers.plugin import isolation
from nox_layers.plugin.isolation import guard, hosts
from nox_layers.plugin.isolation.hosts import DEFAULT, OUTSIDE, Hosts
from nox_layers.system.addresses import as_ip

#: In the job's private folder: the servers that were there before it, and a JSON line for each thing noted.
LISTENERS, NOTES = "listeners", "notes"

# Tests replace these, and the guard must not notice.
_getaddrinfo, _stat = _socket.getaddrinfo, os.stat

_parsed = functools.lru_cache(maxsize=8)(Hosts)
#: The allowed names that each address was looked up under.
_names: dict[str, set[str]] = {}
_old: list[str] | None = None
_noted: set[tuple[str | None, str]] = set()


def listed(*variables: str) -> Hosts:
    """The entries in the named variables; by default, all that is allowed."""
    names = variables or (isolation.HOSTS_VARIABLE, isolation.SERVICES_VARIABLE)
    text = "\n".join(guard.variables.get(name, "") for name in names)
    return _parsed(text)


def check_lookup(name: str | bytes | None, port: object = None, *, reverse: bool = False) -> None:
    host = hosts.plain(os.fsdecode(name or ""))
    if as_ip(host) and not reverse:
        return
    allowed = listed()
    if is_local(host) or allowed.ports(host) or allowed.ports(OUTSIDE) or host in _names:
        return
    target = hosts.join(host, int(str(port)) if str(port).isdecimal() and port else None)
    raise _socket.gaierror(_socket.EAI_NONAME, _refusal(target, "it is outside this machine"))


def resolved(name: str | bytes | None, addresses: Iterable[str]) -> None:
    """Clients connect to the addresses of a name, not to the name."""
    host = hosts.plain(os.fsdecode(name or ""))
    if not as_ip(host):
        for address in addresses:
            _names.setdefault(hosts.plain(address), set()).add(host)


def check_host(name: str | bytes | None, port: int, protocol: str = "tcp") -> None:
    host, allowed = hosts.plain(os.fsdecode(name or "")), listed()
    names = [host, *_names.get(host, ())]
    if any(allowed.has(each, port) for each in names):
        return
    target = hosts.join(min(names[1:], default=host), port)
    if any(map(is_local, names)):
        if is_old(host, port, protocol):
            why = "that server was listening before the run, so it may hold someone's data"
            raise _refused(hosts.join(host, port), why)
        if not allowed.has(DEFAULT, port) and not _is_socket_pair():
            raise _refused(hosts.join(host, port), f"allow-hosts lists neither it nor {DEFAULT!r}")
    elif not allowed.has(OUTSIDE, port):
        if not as_ip(host):
            check_lookup(host, port)
        raise _refused(target, "it is outside this machine")
    elif not as_ip(host):
        # A public name may stand for a server on this machine.
        for *_, address in _getaddrinfo(host, port):
            check_host(str(address[0]), port, protocol)


def check_path(address: str | bytes | os.PathLike[str]) -> None:
    """Unix sockets made during the run are always reachable: multiprocessing depends on them."""
    name = os.fsdecode(address)
    path = "@" + name[1:].replace("\0", "@") if name[:1] == "\0" else os.path.realpath(name)
    if listed().has_path(path):
        return
    bound = [line for line in _old_servers() if line[:4] == "unix" and line.split(" ", 2)[2] in (name, path)]
    # A socket that another network namespace listens on is in no list of ours.
    if _still_there(bound) or (path[0] != "@" and _predates_run(path)):
        raise _refused(path, "that server was listening before the run, so it may hold someone's data")


def is_local(host: str) -> bool:
    if hosts.is_loopback(host) or host == _socket.gethostname().lower():
        return True
    if as_ip(host):
        return False
    rows = (line.partition("#")[0].lower().split() for line in _read(system.HOSTS_FILE))
    return any(host in row[1:] and hosts.is_loopback(row[0]) for row in rows)


def is_old(host: str, port: int, protocol: str = "tcp") -> bool:
    """Whether the local server at this address was there before the run."""
    any_address = host in ("0.0.0.0", "::") or not as_ip(host)
    reaching = {host, "::", host if ":" in host else "0.0.0.0"}
    on_port = (line for line in _old_servers() if line.startswith(f"{protocol} {port} "))
    return _still_there([line for line in on_port if any_address or line.split()[2] in reaching])


def note(kind: str, text: str, test: str | None = None) -> None:
    """For the report. Written at once, whatever becomes of the exception or the process."""
    import json

    if (test, text) not in _noted:
        _noted.add((test, text))
        try:
            with FileIO(_own_file(NOTES), "a") as file:
                file.write(json.dumps([kind, text, test]).encode() + b"\n")
        except OSError:  # The job is over, or this process runs as another user.
            pass


def _refusal(target: str, why: str) -> str:
    process = sys.modules.get("nox_layers.plugin.process")
    inherited = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")[0]
    test = getattr(process, "current_test", None) or inherited or guard.parent_test
    entries = [*guard.variables[isolation.HOSTS_VARIABLE].splitlines(), target]
    wanted = ", ".join(f'"{entry}"' for entry in entries if not entry.startswith(OUTSIDE))
    text = (
        f"{target} was refused: {why}. To reach it, set allow-hosts = [{wanted}] under [tool.nox-layers], "
        "or mark the test `network`"
    )
    note("network", text, test)
    return f"nox-layers, in {test or 'code outside any test'}: {text}"


def _refused(target: str, why: str) -> OSError:
    return ConnectionRefusedError(errno.ECONNREFUSED, _refusal(target, why))


def _old_servers() -> list[str]:
    global _old
    if _old is None:
        _old = _read(_own_file(LISTENERS))
    return _old


def _still_there(servers: list[str]) -> bool:
    """A test may be given the port of a server that has since ended."""
    if not servers or any(line.endswith(" -") for line in servers):
        return bool(servers)
    from nox_layers.system.listeners import from_kernel

    try:
        return not set(servers).isdisjoint(from_kernel())
    except OSError:
        return True


def _predates_run(path: str) -> bool:
    try:
        return _stat(path).st_mtime_ns < _stat(_own_file(LISTENERS)).st_mtime_ns
    except OSError:
        return False


def _is_socket_pair() -> bool:
    """Without Unix sockets, a pair is made over loopback."""
    import traceback

    return any(
        frame.f_code.co_name.endswith("socketpair") for frame, _ in traceback.walk_stack(sys._getframe())
    )


def _own_file(name: str) -> str:
    return guard.variables[isolation.FOLDER_VARIABLE] + os.sep + name


def _read(path: str) -> list[str]:
    try:
        with FileIO(path) as file:
            return os.fsdecode(file.readall()).splitlines()
    except OSError:
        return []
