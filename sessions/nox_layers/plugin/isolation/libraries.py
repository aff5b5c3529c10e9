"""The libraries behind our fixtures, which nox's process installs when a test first needs them.

A test process asks by making a file in the job's private folder, and reads the answer from another.
"""

from __future__ import annotations

import contextlib
import importlib.util
import os
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from nox_layers import system
from nox_layers.errors import UserError
from nox_layers.plugin import isolation
from nox_layers.system.files import write_atomically

PACKAGES = {
    "clock": ["time-machine", "cronsim"],
    "cassettes": ["vcrpy"],
    "TypeScript parser": ["tree-sitter", "tree-sitter-typescript"],
    "HTTP client": ["httpx"],
}
if not system.HAS_TIME_ZONES:
    PACKAGES["clock"].append("tzdata")

_POLL_SECONDS = 0.02
# Read now, before a test can clear the environment.
_folder = os.environ.get(isolation.FOLDER_VARIABLE)


def require(feature: str, module: str) -> None:
    """Make ``module`` importable. The project's own copy wins."""
    if module in sys.modules or importlib.util.find_spec(module):
        return
    if not _folder:
        raise UserError(
            f"{module} is missing: run the tests with nox, or install {' '.join(PACKAGES[feature])}"
        )
    answer = Path(_folder, f"{feature}.answer")
    while not answer.exists():
        # Raises if the job is over, and with it anyone who could answer.
        Path(_folder, f"{feature}.wanted").touch()
        threading.Event().wait(_POLL_SECONDS)
    outcome, _, text = answer.read_text(encoding="utf-8").partition(" ")
    if outcome != "installed":
        raise UserError(text)
    sys.path.append(text)


@contextlib.contextmanager
def provided(folder: Path, install: Callable[[list[str]], Path]) -> Iterator[None]:
    """In nox's process: answer what the job's processes ask for."""
    done = threading.Event()

    def answer(feature: str) -> str:
        try:
            return f"installed {install(PACKAGES[feature])}"
        except Exception as error:  # A test is waiting, whatever went wrong.
            return f"failed cannot install {' and '.join(PACKAGES[feature])} for the {feature}: {error}"

    def serve() -> None:
        waiting = set(PACKAGES)
        while waiting and not done.wait(_POLL_SECONDS):
            for feature in [name for name in waiting if (folder / f"{name}.wanted").exists()]:
                write_atomically(folder / f"{feature}.answer", answer(feature).encode())
                waiting.remove(feature)

    threading.Thread(target=serve, daemon=True).start()
    try:
        yield
    finally:
        done.set()
