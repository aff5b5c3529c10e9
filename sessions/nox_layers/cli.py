"""The nox-layers program."""

import importlib
import sys

from nox_layers.errors import UserError, nearest

#: Each is a module of ``nox_layers.commands`` with ``main(args: list[str]) -> int``.
_COMMANDS = {
    "init": "Write the noxfile, and spell out the layers that were found.",
    "schema": "Print the JSON Schema of [tool.nox-layers].",
    "fake-anthropic": "Serve a fake Anthropic API on a port.",
    "plugin": "Scaffold or validate a plugin.",
}


def main() -> int:
    command, *args = sys.argv[1:] or ["--help"]
    try:
        if command in ("-h", "--help"):
            print("usage: nox-layers COMMAND [--help]\n")
            print(*(f"  {name:16}{does}" for name, does in _COMMANDS.items()), sep="\n")
            return 0
        if command not in _COMMANDS:
            raise UserError(f"{command!r} is not a command. {nearest(command, _COMMANDS)}")
        return int(importlib.import_module(f"nox_layers.commands.{command.replace('-', '_')}").main(args))
    except (UserError, OSError) as error:
        print(f"nox-layers: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
