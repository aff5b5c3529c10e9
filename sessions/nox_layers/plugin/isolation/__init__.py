"""What keeps a test from hurting its user. Every Python process of a layer imports this file."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import MutableMapping

#: The job's private folder, which holds the profiles and the guard's files.
FOLDER_VARIABLE = "NOX_LAYERS_ISOLATION"
#: What the layer's ``allow-hosts`` says, one entry a line.
HOSTS_VARIABLE = "NOX_LAYERS_ALLOW_HOSTS"
#: The layer's own services and what it was pointed at, one entry a line.
SERVICES_VARIABLE = "NOX_LAYERS_ALLOW_SERVICES"


def allow(env: "MutableMapping[str, str]", *entries: str) -> None:
    """Let processes started with ``env`` reach a service, whatever ``allow-hosts`` says.

    An entry is a host, ``host:port``, a URL, a Unix socket's path or folder, or ``@name`` for an abstract
    socket. Pass ``os.environ`` to let this process reach it too.
    """
    lines = [_without_secrets(entry) for entry in entries if entry]
    env[SERVICES_VARIABLE] = "\n".join(dict.fromkeys([*env.get(SERVICES_VARIABLE, "").splitlines(), *lines]))
    guard = sys.modules.get(f"{__name__}.guard")
    if env is os.environ and guard and guard.variables:
        guard.variables[SERVICES_VARIABLE] += "".join(f"\n{line}" for line in lines)


def withdraw(entry: str) -> None:
    """Undo ``allow(os.environ, entry)``, for a server that has ended."""
    guard, line = sys.modules.get(f"{__name__}.guard"), _without_secrets(entry)
    for env in (os.environ, guard.variables if guard else {}):
        if SERVICES_VARIABLE in env:
            env[SERVICES_VARIABLE] = "\n".join(
                kept for kept in env[SERVICES_VARIABLE].splitlines() if kept != line
            )


def _without_secrets(entry: str) -> str:
    if "://" not in entry:
        return entry
    from nox_layers.plugin.isolation.hosts import url_entry

    return url_entry(entry)
