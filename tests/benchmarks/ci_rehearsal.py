"""Runs each Linux job of the example's matrix in its own clone, and merges them: whole, then with one withheld."""

import shutil
import time
from pathlib import Path

from measure import WORK

from harness import Project
from rehearsal import rehearse

EXAMPLE = Path(__file__).parents[2] / "docs" / "example"


def main():
    folder, started = WORK / "rehearsal", time.monotonic()
    shutil.rmtree(folder, ignore_errors=True)
    project = Project(folder / "shop")
    shutil.copytree(EXAMPLE, project.root, ignore=shutil.ignore_patterns(".nox", ".venv"), dirs_exist_ok=True)
    evidence = rehearse(project, folder, venv=True)
    merge = ["-s", "report", "--", "--merge", str(evidence), "--os", "linux"]
    whole = project.nox(*merge)
    print(f"{whole.output}\nthe jobs and the merge took {time.monotonic() - started:.0f} s")
    shutil.rmtree(withheld := min(evidence.iterdir()))
    short = project.nox(*merge)
    print(f"without {withheld.name}:\n{short.output}")
    return (whole.code, short.code) != (0, 1)
