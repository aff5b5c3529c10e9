"""Where one folder's pytest suite is, and which markers it uses, without starting pytest."""

import fnmatch
import glob
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from nox_layers.config.reading import read_ini, read_toml, table

#: pytest's default ``norecursedirs``.
_UNSEARCHED = ["*.egg", ".*", "_darcs", "build", "CVS", "dist", "node_modules", "venv", "{arch}"]
_MARK = re.compile(rb"mark\.(\w+)")
_NOT_CODE = rb"""(?s)#[^\n]*|("{3}|'{3}|"|')(?:\\.|[^\\])*?\1"""
_BROWSER = rb"playwright|def \w+\([^)]*\b(?:page|app_url|authenticated_page)\b"
_TEST_FOLDERS = ("tests", "test", "testing")


class Suite(msgspec.Struct, frozen=True):
    folder: Path
    #: Test files, from ``folder``, with ``/``.
    files: list[str]
    #: The folders that may be layers, such as ``tests/unit``, by their name in lower case.
    folders: dict[str, set[str]]
    #: For each word that follows ``mark.``, the test files and conftests where it does.
    mentions: dict[bytes, list[str]]
    #: Markers that pytest's settings register, whether or not we saw them applied.
    registered: set[str]
    has_testpaths: bool

    def applies(self, marker: str) -> bool:
        """Whether code applies the marker, and not only a string or a comment mentions it."""
        texts = (_read(os.path.join(self.folder, name)) for name in self.mentions.get(marker.encode(), []))
        return any(marker.encode() in _MARK.findall(re.sub(_NOT_CODE, b"", text)) for text in texts)

    def drives_a_browser(self, paths: list[str], marker: str | None) -> bool:
        """Tests called e2e are often those of a command line or an API."""
        conftests = [f"{path}/conftest.py" for path in paths]
        for name in [*self.files, *conftests]:
            if name.startswith(tuple(f"{path}/" for path in paths)) or marker:
                text = _read(os.path.join(self.folder, name))
                ours = not marker or marker.encode() in text or name.startswith(tuple(paths))
                if ours and re.search(_BROWSER, text):
                    return True
        return False


def pytest_settings(folder: Path) -> tuple[Path, dict[str, Any]] | None:
    """The file in ``folder`` that pytest would take its settings from, and those settings."""
    for name in ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini"):
        if (path := folder / name).is_file():
            return path, table(read_toml(path) if name.endswith("toml") else read_ini(path), "pytest")
    if "pytest" in (tool := table(read_toml(folder / "pyproject.toml"), "tool")):
        return folder / "pyproject.toml", table(tool, "pytest", "ini_options") or table(tool, "pytest")
    for name, section in (("tox.ini", "pytest"), ("setup.cfg", "tool:pytest")):
        if section in (sections := read_ini(folder / name)):
            return folder / name, sections[section]
    return None


def settings_below(folder: Path) -> tuple[Path, dict[str, Any]] | None:
    """Settings kept in the tests' folder, which count when the project's folder has none."""
    return next(filter(None, (pytest_settings(folder / name) for name in _TEST_FOLDERS)), None)


def find_suite(folder: Path, leave_out: list[Path]) -> Suite:
    source, settings = pytest_settings(folder) or settings_below(folder) or (folder, {})
    testpaths = [
        Path(match).as_posix()
        for pattern in (_words(settings.get("testpaths")) if source.parent == folder else [])
        for match in sorted(glob.glob(pattern, root_dir=folder, recursive=True))
    ]
    is_test = _matcher(_words(settings.get("python_files")) or ["test_*.py", "*_test.py"])
    unsearched = _matcher([*(_words(settings.get("norecursedirs")) or _UNSEARCHED), "__pycache__"])
    skipped = set() if testpaths else {str(path) for path in leave_out}
    files, mentions = [], dict[bytes, list[str]]()

    def read(name: str) -> None:
        text = _read(os.path.join(folder, name))
        for word in set(_MARK.findall(text)):
            mentions.setdefault(word, []).append(name)
        if not name.endswith("conftest.py"):
            files.append(name)

    if testpaths:
        read("conftest.py")
    for start in testpaths or ["."]:
        if start.endswith(".py"):
            read(start)
        for parent, folders, names in os.walk(folder / start, followlinks=True):
            if "pyvenv.cfg" in names or "conda-meta" in folders or parent in skipped or _loops(parent):
                folders.clear()
                continue
            folders[:] = [name for name in folders if not unsearched(name)]
            prefix = f"{parent[len(str(folder)) + 1 :]}/".replace(os.sep, "/").lstrip("/")
            for name in names:
                if name == "conftest.py" or is_test(name):
                    read(prefix + name)

    lines = settings.get("markers", [])
    lines = lines.splitlines() if isinstance(lines, str) else lines
    return Suite(
        folder,
        files,
        _layer_folders(files, [path for path in testpaths if not _is_source(folder / path)]),
        mentions,
        {re.split(r"[:(\s]", str(line).strip())[0] for line in lines},
        bool(testpaths),
    )


def _loops(path: str) -> bool:
    """pytest follows links to folders, so we do, unless one leads to a folder that we are in."""
    if not os.path.islink(path):
        return False
    return any(parent.resolve().is_relative_to(os.path.realpath(path)) for parent in Path(path).parents)


def _layer_folders(files: list[str], testpaths: list[str]) -> dict[str, set[str]]:
    """Each testpath, and the children of the testpaths and of the outermost folders called tests."""
    found: dict[str, set[str]] = {}
    starts = [[] if path == "." else path.split("/") for path in testpaths]
    for parent in {name.rpartition("/")[0] for name in files}:
        parts = parent.split("/")
        depths = [
            depth
            for start in starts
            if parts[: len(start)] == start
            for depth in (len(start), len(start) + 1)
        ]
        depths += [index + 2 for index, part in enumerate(parts) if part.lower() in _TEST_FOLDERS][:1]
        for depth in depths:
            if 0 < depth <= len(parts):
                found.setdefault(parts[depth - 1].lower(), set()).add("/".join(parts[:depth]))
    return found


def _is_source(path: Path) -> bool:
    """Its folders are parts of the product: ``shop/ai`` is no paid layer."""
    if "test" in path.name.lower() or path.name.lower() in ("e2e", "integration", "functional"):
        return False
    return path.name == "src" or (path / "__init__.py").is_file()


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except OSError:
        return b""


def _words(value: object) -> list[str]:
    return (
        value.split() if isinstance(value, str) else list(map(str, value)) if isinstance(value, list) else []
    )


def _matcher(patterns: list[str]) -> Callable[[str], object]:
    """Matches the last part of a path."""
    return re.compile("|".join(fnmatch.translate(pattern.rpartition("/")[2]) for pattern in patterns)).match
