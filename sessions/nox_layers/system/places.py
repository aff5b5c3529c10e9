"""Where each system keeps a user's caches, settings and sockets."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from pathlib import Path

from nox_layers.system import HOME_VARIABLE


class Home:
    """The folders of the user whose variables are ``env``."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self.path = home = env.get(HOME_VARIABLE) or os.path.expanduser("~")
        self.xdg_cache = env.get("XDG_CACHE_HOME") or f"{home}/.cache"
        self.data = env.get("XDG_DATA_HOME") or f"{home}/.local/share"
        if sys.platform == "win32":
            self.cache = cache = env.get("LOCALAPPDATA") or f"{home}/AppData/Local"
            self.config = config = env.get("APPDATA") or f"{home}/AppData/Roaming"
            self.uv_cache, self.uv_data = f"{cache}/uv/cache", f"{config}/uv/data"
            self.pip_cache, self.npm_cache = f"{cache}/pip/Cache", f"{cache}/npm-cache"
            self.pip_settings = [f"{config}/pip/pip.ini", f"{home}/pip/pip.ini"]
        else:
            self.cache = f"{home}/Library/Caches" if sys.platform == "darwin" else self.xdg_cache
            self.config = env.get("XDG_CONFIG_HOME") or f"{home}/.config"
            self.uv_cache, self.uv_data = f"{self.xdg_cache}/uv", f"{self.data}/uv"
            self.pip_cache, self.npm_cache = f"{self.cache}/pip", f"{home}/.npm"
            folders = (f"{home}/Library/Application Support/pip", f"{self.config}/pip", f"{home}/.pip")
            self.pip_settings = [f"{each}/pip.conf" for each in folders]


def socket_address(folder: Path) -> str:
    """One that ``multiprocessing.connection`` can listen on, and that is unique if the folder's name is."""
    return rf"\\.\pipe\{folder.name}" if sys.platform == "win32" else str(folder / "s")
