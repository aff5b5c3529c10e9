"""Starts pytest for a layer: ``python -m nox_layers.plugin SETTINGS [pytest's arguments]``."""

import sys

from nox_layers.plugin import garbage
from nox_layers.system.streams import write_utf8


def run(settings_file: str, args: list[str]) -> int:
    from nox_layers import protocol
    from nox_layers.plugin import process

    process.begin(protocol.Settings.read(settings_file), process.MAIN)

    import pytest

    sys.argv = ["pytest", "-p", "nox_layers.plugin", f"{protocol.SETTINGS_OPTION}={settings_file}", *args]
    return int(pytest.main(sys.argv[1:]))


if __name__ == "__main__":
    garbage.pause()
    write_utf8()
    # As under the pytest program, the working folder is not importable.
    if not getattr(sys.flags, "safe_path", False):
        del sys.path[0]

    from nox_layers.plugin.leaving import leave_after

    leave_after(lambda: run(sys.argv[1], sys.argv[2:]))
