"""Where tools keep their caches and installs, worked out before the home folder moves."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path

from nox_layers.system.places import Home

# Passed on only where they exist: their variables would otherwise show up in every suite.
_IN_HOME = {
    "PYENV_ROOT": ".pyenv",
    "RBENV_ROOT": ".rbenv",
    "NODENV_ROOT": ".nodenv",
    "ASDF_DATA_DIR": ".asdf",
    "NVM_DIR": ".nvm",
    "VOLTA_HOME": ".volta",
    "RUSTUP_HOME": ".rustup",
    "CARGO_HOME": ".cargo",
    "GOPATH": "go",
    "GRADLE_USER_HOME": ".gradle",
    "BUN_INSTALL_CACHE_DIR": ".bun/install/cache",
    "PUPPETEER_CACHE_DIR": ".cache/puppeteer",
    "SE_CACHE_PATH": ".cache/selenium",
    "NLTK_DATA": "nltk_data",
    "XAUTHORITY": ".Xauthority",
}
_NPM_SETTING = re.compile(r"\s*((@[\w.-]+:)?registry|cafile|strict-ssl|(https-|no)?proxy|cache)\s*=", re.I)


def tool_variables(env: Mapping[str, str], folder: Path) -> dict[str, str]:
    """The variables to add to ``env``. Copies of index settings, less their credentials, go in ``folder``."""
    user = Home(env)
    home, cache, xdg_cache, config, data = user.path, user.cache, user.xdg_cache, user.config, user.data
    places = {
        **{name: f"{home}/{path}" for name, path in _IN_HOME.items()},
        "UV_CACHE_DIR": user.uv_cache,
        "UV_PYTHON_INSTALL_DIR": f"{user.uv_data}/python",
        "PIP_CACHE_DIR": user.pip_cache,
        "NPM_CONFIG_CACHE": user.npm_cache,
        "COREPACK_HOME": f"{xdg_cache}/node/corepack",
        "YARN_CACHE_FOLDER": f"{cache}/yarn",
        "PLAYWRIGHT_BROWSERS_PATH": f"{cache}/ms-playwright",
        "CYPRESS_CACHE_FOLDER": f"{cache}/Cypress",
        "GOCACHE": f"{cache}/go-build",
        "DENO_DIR": f"{cache}/deno",
        "MISE_DATA_DIR": f"{data}/mise",
        "MISE_CONFIG_DIR": f"{config}/mise",
        "HF_HUB_CACHE": f"{env.get('HF_HOME') or f'{xdg_cache}/huggingface'}/hub",
        "TORCH_HOME": f"{xdg_cache}/torch",
    }
    found = {name: os.path.normpath(path) for name, path in places.items() if os.path.exists(path)}

    if text := _settings(*user.pip_settings):
        found["PIP_CONFIG_FILE"] = _write(folder / "pip.conf", text)
    if lines := [line for line in _settings(f"{home}/.npmrc").splitlines() if _NPM_SETTING.match(line)]:
        found["NPM_CONFIG_USERCONFIG"] = _write(folder / "npmrc", "\n".join(lines))
    given = {name.upper() for name in env}
    found = {name: value for name, value in found.items() if name not in given}

    if text := _settings(f"{config}/uv/uv.toml"):
        # As a system file: UV_CONFIG_FILE would hide the project's own settings.
        _write(folder / "uv" / "uv.toml", text)
        found["XDG_CONFIG_DIRS"] = f"{folder}:{env.get('XDG_CONFIG_DIRS') or '/etc/xdg'}"
    if env.get("WAYLAND_DISPLAY") and env.get("XDG_RUNTIME_DIR"):
        found["WAYLAND_DISPLAY"] = os.path.join(env["XDG_RUNTIME_DIR"], env["WAYLAND_DISPLAY"])
    # In a container the checkout often belongs to another user, and git needs to be told that it is safe.
    trusted = re.findall(r'(?im)^\s*directory\s*=\s*"?(.*?)"?\s*$', _settings(f"{home}/.gitconfig"))
    for index, path in enumerate(trusted):
        found |= {f"GIT_CONFIG_KEY_{index}": "safe.directory", f"GIT_CONFIG_VALUE_{index}": path}
        found["GIT_CONFIG_COUNT"] = str(index + 1)
    return found


def _settings(*files: str) -> str:
    """The first of ``files`` that exists, without the user names and passwords in its URLs."""
    for file in filter(os.path.isfile, files):
        text = Path(file).read_text(encoding="utf-8-sig", errors="replace")
        return re.sub(r"(?<=://)[^/\s]*@", "", text)
    return ""


def _write(path: Path, text: str) -> str:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return str(path)
