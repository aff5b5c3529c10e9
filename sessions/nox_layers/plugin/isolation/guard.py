"""Starts the network guard in a Python process: each client is patched as it is imported.

An audit hook would need no patches, but it slows every ``open``, ``id`` and ``exec``, and misses the clients
written in C. A process that imports no client pays only for this file.
"""

import os
import sys

from nox_layers.plugin import isolation

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

#: The guard's settings, copied so that a test which clears the environment changes nothing. Empty while off.
variables: dict[str, str] = {}
#: The test that started this process.
parent_test: str | None = None

#: Native clients that we cannot patch. The report names those that were imported.
UNGUARDED = (
    *("grpc", "pycurl", "pycares", "zmq", "confluent_kafka", "pyreqwest", "primp", "rnet", "ldap", "pylibmc"),
    *("MySQLdb", "mariadb", "pyodbc", "pymssql", "oracledb", "cx_Oracle", "psqlpy", "adbc_driver_manager"),
)
#: For each module, the file beside this one and the function in it that patches it.
_PATCHES = {
    "socket": ("sockets", "patch_socket"),
    "gevent.socket": ("sockets", "patch_gevent"),
    "asyncio.windows_events": ("sockets", "patch_proactor"),
    "subprocess": ("children", "patch_subprocess"),
    "psycopg.connection": ("clients", "patch_psycopg"),
    "psycopg.connection_async": ("clients", "patch_psycopg"),
    "psycopg2": ("clients", "patch_psycopg2"),
    "asyncpg.connect_utils": ("databases", "patch_asyncpg"),
    "uvloop": ("clients", "patch_uvloop"),
    "curl_cffi.curl": ("clients", "patch_curl"),
    **dict.fromkeys(UNGUARDED, ("clients", "report_unguarded")),
}


def start() -> None:
    global parent_test
    if variables or isolation.FOLDER_VARIABLE not in os.environ:
        return
    for name in (isolation.FOLDER_VARIABLE, isolation.HOSTS_VARIABLE, isolation.SERVICES_VARIABLE):
        variables[name] = os.environ.get(name, "")
    parent_test = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")[0] or None
    sys.meta_path.insert(0, _Finder())
    for name in _PATCHES.keys() & sys.modules.keys():
        _patch(name, sys.modules[name])


def _patch(name: str, module: "ModuleType") -> None:
    file, function = _PATCHES[name]
    getattr(__import__(f"{isolation.__name__}.{file}", fromlist=[function]), function)(module)


class _Finder:
    def __init__(self) -> None:
        self._finding: set[str] = set()

    def find_spec(self, name: str, path: "Sequence[str] | None", target: "Any" = None) -> "ModuleSpec | None":
        # Another finder of this sort may ask us in turn.
        if name not in _PATCHES or name in self._finding:
            return None
        self._finding.add(name)
        try:
            for finder in sys.meta_path:
                if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                    if hasattr(spec.loader, "exec_module"):
                        spec.loader = _Loader(spec)  # type: ignore[assignment]
                    return spec
        finally:
            self._finding.discard(name)
        return None


class _Loader:
    def __init__(self, spec: "ModuleSpec") -> None:
        self._spec = spec
        self._real: Any = spec.loader

    def __getattr__(self, name: str) -> "Any":
        return getattr(object.__getattribute__(self, "_real"), name)

    def exec_module(self, module: "ModuleType") -> None:
        module.__loader__ = self._spec.loader = self._real
        self._real.exec_module(module)
        _patch(self._spec.name, module)
