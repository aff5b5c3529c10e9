"""The variables that a project may load from its .env files. We never set them."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from nox_layers.config.model import Project

_FILE = re.compile(r"(\.env\..+|.*\.env|\.envrc|\.flaskenv)")
_SAMPLE = re.compile(r"example|sample|template|\.dist$")
_ASSIGNMENT = r"""(?m)^[ \t]*(?:export +)?([\w.-]+)[ \t]*=[ \t]*(?:"((?:\\.|[^"\\])*)"|'([^']*)'|(.*))"""


def env_file_variables(project: Project) -> Iterator[tuple[str, str]]:
    """Names and values. Loaders differ over comments and escapes, so each reading of a value is given."""
    for folder in {project.root, *(layer.folder for layer in project.layers.values())}:
        with contextlib.suppress(OSError):
            for name in os.listdir(folder):
                if _FILE.fullmatch(name) and not _SAMPLE.search(name):
                    yield from _variables(folder / name)


def _variables(file: Path) -> Iterator[tuple[str, str]]:
    try:
        # It may be a virtualenv, or the pipe of a password manager.
        text = file.read_text("utf-8-sig", "replace") if file.is_file() else ""
    except OSError:
        return
    for name, double, single, bare in re.findall(_ASSIGNMENT, text):
        unescaped = re.sub(r"\\(.)", lambda found: "\n" if found[1] == "n" else found[1], double)
        readings = {double, unescaped, single, bare, re.sub(r"\s+#.*", "", bare)}
        yield from ((name, value.strip()) for value in readings if value)
