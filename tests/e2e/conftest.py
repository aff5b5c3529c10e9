import os
from pathlib import Path

import pytest

from nox_layers.services.browser import chromium_on_path

PYPROJECT = """
[tool.nox-layers.layers.e2e]
paths = ["tests"]
serve = ["python", "notes_app.py", "{port}"]
seed = ["python", "notes_app.py", "seed"]
ready = "/"
env = { NOTES_DB = "{db_path}" }
"""


def pytest_runtest_setup():
    # The layer is then empty, which fails a strict run.
    if not chromium_on_path(os.environ, headed=False):
        pytest.skip("no Chromium on PATH")


@pytest.fixture
def notes(project):
    """Writes a project around notes_app.py, given more keys for its layer and its test files."""

    def write(keys, files):
        app = Path(__file__).with_name("notes_app.py").read_bytes()
        return project.write({"pyproject.toml": PYPROJECT + keys, "notes_app.py": app} | files)

    return write
