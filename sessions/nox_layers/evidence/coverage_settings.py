"""Where the project keeps its coverage settings, and what it tells pytest-cov."""

import argparse
import os
import re
from collections.abc import Iterable
from pathlib import Path

import msgspec

from nox_layers.errors import UserError

#: In the order that coverage tries them, each with what shows that it is meant for coverage.
_FILES = {
    ".coveragerc": "",
    ".coveragerc.toml": "",
    "setup.cfg": r"\[coverage:",
    "tox.ini": r"\[coverage:",
    "pyproject.toml": r"\[tool\.coverage\b|coverage\.(run|report)\b",
}


class CoverageSettings(msgspec.Struct, kw_only=True):
    #: The folder from which the settings' paths start.
    base: str
    config: str | None = None
    #: These three come from pytest-cov's arguments.
    source: list[str] = []
    branch: bool = False
    floor: float | None = None

    @property
    def has_floor(self) -> bool:
        if self.floor is not None or self.config is None:
            return bool(self.floor)
        # covdefaults, a plugin, sets one of 100%.
        return bool(re.search(r"(?mi)^[^#\n]*(\bfail_under\b|\bcovdefaults\b)", _read(Path(self.config))))


def find_settings(folders: list[Path], pytest_args: Iterable[tuple[Path, list[str]]]) -> CoverageSettings:
    """From the first of ``folders`` that has any, and from each layer's folder and arguments."""
    files = (
        folder / name for folder in folders for name, mark in _FILES.items() if _has(folder / name, mark)
    )
    config = Path(named).absolute() if (named := os.environ.get("COVERAGE_RCFILE")) else next(files, None)
    settings = CoverageSettings(base=str(config.parent if config and not named else folders[0]))
    for folder, args in pytest_args:
        given = pytest_cov_options(args)
        for name in filter(None, given.cov):
            source = str(folder / name) if (folder / name).is_dir() else name
            settings.source += [] if source in settings.source else [source]
        config = folder / given.cov_config if given.cov_config not in (None, ".coveragerc") else config
        settings.branch |= given.cov_branch
        settings.floor = settings.floor if given.cov_fail_under is None else given.cov_fail_under
    if config and not config.is_file():
        raise UserError(
            f"the coverage settings {config} do not exist: correct --cov-config or COVERAGE_RCFILE"
        )
    settings.config = str(config) if config else None
    return settings


def pytest_cov_options(args: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--cov", nargs="?", action="append", default=[])
    parser.add_argument("--cov-config")
    parser.add_argument("--cov-branch", action="store_true")
    parser.add_argument("--cov-fail-under", type=float)
    try:
        return parser.parse_known_args(args)[0]
    except argparse.ArgumentError as error:
        raise UserError(f"pytest's {error}") from None


def _has(file: Path, mark: str) -> bool:
    return file.is_file() and bool(re.search(rf"(?m)^\s*(?:{mark})", _read(file)))


def _read(file: Path) -> str:
    return file.read_text(encoding="utf-8-sig", errors="replace")
