"""The first code of a spawned worker, before any of the project's or its plugins'."""

from __future__ import annotations

import os
import sys
from importlib.util import find_spec
from typing import Any

from nox_layers.plugin import garbage

#: Set once pytest has made it. xdist does not pass on how the session ended.
session: Any = None


def serve(channel: Any, settings_file: str, name: str, argv: list[str]) -> None:
    garbage.pause()
    # As in the main process: a project's settings often tell from these that they are under test.
    sys.argv = argv
    main, spec = sys.modules["__main__"], find_spec("nox_layers.plugin.__main__")
    main.__spec__, main.__file__ = spec, spec.origin if spec else None

    from nox_layers.plugin.leaving import leave_after

    leave_after(lambda: _run(channel, settings_file, name), can_return=False)


def _run(channel: Any, settings_file: str, name: str) -> int:
    import traceback

    from nox_layers import protocol
    from nox_layers.errors import UserError
    from nox_layers.plugin import process
    from nox_layers.plugin.workers.options import output_file

    settings = protocol.Settings.read(settings_file)
    with output_file(settings.folder, name).open("a", encoding="utf-8") as output:
        os.dup2(output.fileno(), 1)
        try:
            process.begin(settings, name)
            # Found without importing xdist, which pytest must be the first to do.
            [folder] = find_spec("xdist").submodule_search_locations  # type: ignore[union-attr,misc]
            # As execnet runs it. runpy would put its path in sys.argv.
            with open(os.path.join(folder, "remote.py"), "rb") as source:
                code = compile(source.read(), source.name, "exec")
            exec(code, {"__name__": "__channelexec__", "channel": channel})
        except Exception as error:
            print(error if isinstance(error, UserError) else traceback.format_exc(), file=output)
            return 3
    # What users' exit handlers print is for the terminal.
    sys.stdout.flush()
    os.dup2(2, 1)
    return int(session.exitstatus) if session else 3
