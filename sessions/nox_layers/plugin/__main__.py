"""Starts pytest for a layer: ``python -m nox_layers.plugin SETTINGS [pytest's arguments]``."""

import atexit
import sys

from nox_layers import protocol
from nox_layers.plugin import process


def main() -> int:
    settings_file, *args = sys.argv[1:]
    # As under the pytest program, the working folder is not importable.
    if not getattr(sys.flags, "safe_path", False):
        del sys.path[0]
    atexit.register(process.end)
    process.begin(protocol.Settings.read(settings_file), process.MAIN)

    import pytest

    sys.argv = ["pytest", "-p", "nox_layers.plugin", f"{protocol.SETTINGS_OPTION}={settings_file}", *args]
    return int(pytest.main(sys.argv[1:]))


if __name__ == "__main__":
    sys.exit(main())
