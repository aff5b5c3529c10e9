"""Runs the Linux jobs of a project's matrix as CI would: each in its own clone, and strictly."""

import json
import shutil

from harness import Project


def rehearse(project, folder, venv=False):
    """Leaves what each job would upload in a folder of its own, and returns the folder of those."""
    project.git("init", "-q")
    project.git("add", ".")
    project.git("commit", "-qm", "rehearsal")
    for job in json.loads(project.nox("-s", "matrix", "--", "--os", "linux").stdout)["include"]:
        project.git("clone", "-q", ".", str(folder / job["id"]))
        clone = Project(folder / job["id"])
        clone.git("checkout", "--", ".")
        run = clone.nox("-s", job["session"], "--", *job["args"], env={"NOX_LAYERS_STRICT": "1"}, venv=venv)
        assert run.code == 0, run
        assert clone.nox("-s", "report").code == 0
        upload = folder / "evidence" / f"evidence-{job['id']}"
        shutil.copytree(clone.root / ".nox/layers/runs", upload / "runs")
        shutil.copy(clone.root / ".nox/layers/report.json", upload)
        shutil.rmtree(clone.root, ignore_errors=True)
    return folder / "evidence"
