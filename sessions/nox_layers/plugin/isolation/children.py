"""Keeps the guard on in a Python child that is started with an environment of its own."""

import os
import sys

from nox_layers.plugin import isolation
from nox_layers.plugin.isolation import guard

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

_STARTUP = "NOX_LAYERS_STARTUP"
_SITE = os.path.join(os.path.dirname(os.path.dirname(__file__)), "site")


def patch_subprocess(module: "Any") -> None:
    real = module.Popen._execute_child

    def _execute_child(self: "Any", args: "Any", executable: "Any", *rest: "Any") -> "Any":
        args = args if isinstance(args, (str, bytes, os.PathLike)) else list(args)
        *before, env = rest[:5]
        if _is_python(executable or (args[0] if isinstance(args, list) else args)):
            env = _guarded(env)
        return real(self, args, executable, *before, env, *rest[5:])

    module.Popen._execute_child = _execute_child


def _is_python(program: "Any") -> bool:
    folder, name = os.path.split(os.fsdecode(program))
    is_script = sys.prefix != sys.base_prefix and folder == os.path.dirname(sys.executable)
    return is_script or name.lower().startswith(("python", "pypy"))


def _guarded(env: "Mapping[Any, Any] | None") -> "Mapping[Any, Any] | None":
    given = os.environ if env is None else env
    if isinstance(next(iter(env or ()), ""), bytes):
        given = {os.fsdecode(name): os.fsdecode(value) for name, value in given.items()}
    missing = {} if isolation.FOLDER_VARIABLE in given else {**guard.variables, _STARTUP: guard.__name__}
    if missing and (sqlite := sys.modules.get("nox_layers.plugin.sqlite.guard")):
        missing |= {**sqlite.kept_variables(), _STARTUP: f"{guard.__name__},{sqlite.__name__}"}
    if _SITE not in (paths := os.fsdecode(given.get("PYTHONPATH", ""))):
        missing["PYTHONPATH"] = os.pathsep.join(filter(None, [_SITE, paths]))
    return {**given, **missing} if missing else env
