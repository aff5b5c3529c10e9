"""A path that starts the mock agent from any virtualenv, with any environment."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
import sysconfig
from pathlib import Path

from nox_layers import system
from nox_layers.errors import UserError

NAME = "nox-layers-mock-agent"
#: Where nox's process found the program, for layers on Windows.
VARIABLE = "NOX_LAYERS_MOCK_AGENT"

_START = "import sys; sys.path.append({!r}); from nox_layers.fakes.agent_cli import main; sys.exit(main())"


def installed_program() -> str | None:
    return os.environ.get(VARIABLE) or shutil.which(NAME, path=sysconfig.get_path("scripts"))


def mock_agent_path(folder: Path) -> str:
    if not system.HAS_SHELL_SCRIPTS:
        # The agent SDK refuses batch files, so only the installed .exe will do.
        if program := installed_program():
            return program
        raise UserError(f"{NAME}.exe was not found: reinstall nox-layers")
    # -I and -S keep out the project's modules and start-up code, which would only slow it.
    command = [sys.executable, "-I", "-S", "-c", _START.format(str(Path(__file__).parents[2]))]
    folder.mkdir(parents=True, exist_ok=True)
    script = folder / NAME
    script.write_bytes(os.fsencode(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n'))
    script.chmod(0o755)
    return str(script)
