"""Paths as people write them in the configuration: with globs, or with either kind of slash."""

import glob
import os
from pathlib import Path

from nox_layers.config.validation import ConfigError, convert
from nox_layers.errors import nearest


def matches(folder: Path, path: str) -> list[Path]:
    path = path.replace("\\", "/")
    if os.path.exists(folder / path):
        return [folder / path]
    return [folder / match for match in sorted(glob.glob(path, root_dir=folder, recursive=True))]


def relative(path: Path, folder: Path) -> str:
    return Path(os.path.relpath(path, folder)).as_posix()


def existing(file: Path, key: str, folder: Path, path: str) -> list[Path]:
    if found := matches(folder, path):
        return found
    parent = next(parent for parent in (folder / path).parents if os.path.isdir(parent))
    siblings = [relative(child, folder) for child in parent.iterdir()]
    raise ConfigError(file, key, f"{path!r} does not exist in {folder}. {nearest(path, siblings)}")


def existing_folder(file: Path, key: str, cwd: object) -> Path:
    path = existing(file, key, file.parent, convert(file, key, cwd, str))[0]
    if not path.is_dir():
        raise ConfigError(file, key, f"{cwd!r} is a file: name a folder")
    return Path(os.path.normpath(path))
