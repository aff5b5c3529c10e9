"""Makes each Python process of a layer run the start-up modules.

A virtualenv's .pth file works when a test replaces PYTHONPATH; sitecustomize reaches other interpreters.
"""

import os
from collections.abc import Mapping
from pathlib import Path

from nox_layers.protocol import STARTUP_VARIABLE

PACKAGE = Path(__file__).parent.parent
_SITE = str(PACKAGE / "plugin" / "site")
PTH_LINE = f'import os; os.environ.get("{STARTUP_VARIABLE}") and __import__("nox_layers.plugin.startup")'


def startup_variables(modules: list[str], env: Mapping[str, str]) -> dict[str, str]:
    if not modules:
        return {}
    # A run around this one may have put another copy's folder there.
    paths = filter(None, env.get("PYTHONPATH", "").split(os.pathsep))
    others = [path for path in paths if Path(path).parts[-3:] != Path(_SITE).parts[-3:]]
    return {
        STARTUP_VARIABLE: ",".join(dict.fromkeys(modules)),
        "PYTHONPATH": os.pathsep.join([_SITE, *others]),
    }
