"""The example shop, as a project that a test may run and edit."""

import shutil
from pathlib import Path

SOURCE = Path(__file__).parents[1] / "docs" / "example"


def copy_into(project):
    shutil.copytree(
        SOURCE, project.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*", "__pycache__", "*.db")
    )
    # In place of an install.
    project.env["PYTHONPATH"] = str(project.root / "src")
    return project
