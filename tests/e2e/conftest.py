from pathlib import Path

import pytest

PYPROJECT = """
[tool.nox-layers.layers.e2e]
paths = ["tests"]
serve = ["python", "notes_app.py", "{port}"]
seed = ["python", "notes_app.py", "seed"]
ready = "/"
env = { NOTES_DB = "{db_path}" }
"""


@pytest.fixture
def notes(project):
    """Writes a project around notes_app.py, given more keys for its layer and its test files."""

    def write(keys, files):
        app = Path(__file__).with_name("notes_app.py").read_bytes()
        return project.write({"pyproject.toml": PYPROJECT + keys, "notes_app.py": app} | files)

    return write
