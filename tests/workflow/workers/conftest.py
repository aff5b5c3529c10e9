import json
import sys
import textwrap

import pytest

# Tests call note("word") to say what happened, and in which process.
NOTES = """
import json, os

def note(what, value=None):
    with open(os.path.join(os.path.dirname(__file__), "notes.jsonl"), "a") as file:
        file.write(json.dumps({"what": what, "value": value, "pid": os.getpid()}) + "\\n")
"""


class Suite:
    def __init__(self, project):
        self.project = project.write({"notes.py": NOTES})
        self.configure()

    def configure(self, keys="", addopts=""):
        settings = f'[tool.pytest.ini_options]\npythonpath = ["."]\naddopts = "{addopts}"\n'
        self.project.write({"pyproject.toml": f"{settings}[tool.nox-layers]\n{keys}\n"})
        return self

    def write(self, **modules):
        header = "import os, sys, time, pytest\nfrom notes import note\n"
        self.project.write(
            {f"tests/{name}.py": header + textwrap.dedent(text) for name, text in modules.items()}
        )
        return self

    def run(self, *args, env=None):
        (self.project.root / "notes.jsonl").unlink(missing_ok=True)
        return self.project.nox("-s", "unit", "--", *args, env=env)

    def notes(self, what):
        file = self.project.root / "notes.jsonl"
        lines = file.read_text().splitlines() if file.exists() else []
        return [entry for entry in map(json.loads, lines) if entry["what"] == what]

    def values(self, what):
        return [entry["value"] for entry in self.notes(what)]

    def processes(self, what):
        return {entry["pid"] for entry in self.notes(what)}

    @staticmethod
    def how(run):
        return run.layer("unit")["details"]["workers"]

    @staticmethod
    def counts(run):
        return {name: count for name, count in run.layer("unit")["counts"].items() if count}

    @staticmethod
    def failures(run):
        return {test["id"].rpartition("::")[2]: test["message"] for test in run.layer("unit")["failures"]}


@pytest.fixture
def suite(project):
    return Suite(project)


@pytest.fixture(params=["fork", "spawn"])
def two(request):
    """The arguments for two workers, started in each way."""
    if request.param == "fork" and sys.platform != "linux":
        pytest.skip("workers fork only on Linux")
    return ["--workers", "2", *(["--spawn"] if request.param == "spawn" else [])]
