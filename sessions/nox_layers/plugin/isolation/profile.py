"""A private home and temporary folder."""

from __future__ import annotations

import os
from collections.abc import Mapping

from nox_layers import system

# In a file, not in GIT_AUTHOR_*, so that an identity which a test configures still wins.
_GIT_IDENTITY = b"[user]\n\tname = Test\n\temail = test@example.invalid\n"

_IN_HOME = {
    "XDG_CONFIG_HOME": ".config",
    "XDG_CACHE_HOME": ".cache",
    "XDG_DATA_HOME": os.path.join(".local", "share"),
    "XDG_STATE_HOME": os.path.join(".local", "state"),
    "XDG_BIN_HOME": os.path.join(".local", "bin"),
    "XDG_RUNTIME_DIR": ".run",
    "APPDATA": os.path.join("AppData", "Roaming"),
    "LOCALAPPDATA": os.path.join("AppData", "Local"),
}


def make_profile(folder: str | os.PathLike[str], env: Mapping[str, str] = os.environ) -> dict[str, str]:
    """Make a profile in ``folder``, and return the variables to lay over ``env``.

    A variable that ``env`` lacks stays unset where its default follows the home folder,
    so a test that moves HOME still moves everything.
    """
    home, temporary = os.path.join(folder, "home"), os.path.join(folder, "tmp")
    inside = {name: os.path.join(home, path) for name, path in _IN_HOME.items() if name in env}
    for path in (home, temporary, *inside.values()):
        os.makedirs(path, mode=0o700, exist_ok=True)
    if system.IS_ROOT:
        # Servers that refuse to run as root need a temporary folder too.
        os.chmod(temporary, 0o1777)
    with open(os.path.join(home, ".gitconfig"), "wb") as file:
        file.write(_GIT_IDENTITY)
    drive, path = os.path.splitdrive(home)
    windows = {"USERPROFILE": home, "HOMEDRIVE": drive, "HOMEPATH": path, "TEMP": temporary, "TMP": temporary}
    wanted = {
        name: value for name, value in windows.items() if name in env or name in system.PROFILE_VARIABLES
    }
    return {"HOME": home, "TMPDIR": temporary, **wanted, **inside}
