"""Has a layer's Python combine the coverage data and write the reports, and makes a record of its answer."""

import json
import os
import re
import subprocess
import sys
import time
from typing import Any

import msgspec

from nox_layers.config.model import Project
from nox_layers.evidence.coverage_settings import CoverageSettings
from nox_layers.evidence.records import Finding, Record
from nox_layers.system.files import locked
from nox_layers.system.processes import Child

#: A layer's name, the checkout that it ran in if that is known, and a data file.
Input = tuple[str, str | None, str]


class CoverageReports:
    def __init__(self, project: Project, settings: CoverageSettings) -> None:
        self.settings = settings
        self._project, self._output = project, project.output / "coverage"
        self._child: Child | None = None
        self._version: list[int] = []

    def prepare(self, python: str, side_folder: str | None, version: str | None = None) -> None:
        """Start the process early. The newest Python is kept, as it can parse the most."""
        numbers = [int(number) for number in re.findall(r"\d+", version or "")]
        if self._child and numbers <= self._version:
            return
        self.close()
        places = {"root": str(self._project.root.resolve()), "output": str(self._output), "side": side_folder}
        options = json.dumps(msgspec.to_builtins(self.settings) | places)
        command = [python, "-m", "nox_layers.plugin.coverage.reporting", options]
        ours = ("COVERAGE_PROCESS_", "NOX_LAYERS_", "PYTHONHOME")
        env = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
        # From a folder with no module that could hide one of coverage's.
        self._output.mkdir(parents=True, exist_ok=True)
        self._child = Child(command, env=env, cwd=self._output, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._version = numbers

    def discard_earlier(self) -> None:
        """An earlier report must not stand for a run that ends without one."""
        with locked(self._output / ".lock"):
            for name in (".coverage", "coverage.xml", "html/index.html"):
                (self._output / name).unlink(missing_ok=True)

    def close(self) -> None:
        if self._child:
            with self._child.process, self._child:
                self._child = None

    def record(
        self, inputs: list[Input], *, floor: bool, changed: tuple[str, dict[str, Any]] | None = None
    ) -> Record:
        """``changed`` is a revision, and the lines that differ from it."""
        record = Record(name="coverage", status="passed", is_check=True, started=time.time())
        summary = self._ask({"inputs": inputs, "changed": changed[1] if changed else {}})
        record.seconds = round(time.time() - record.started, 3)
        if "error" in summary:
            record.status, record.reason = "failed", f"no coverage report: {summary['error']}"
            return record
        print(_with_layers(summary.pop("table"), summary["files"]), flush=True)
        missed, below = summary.pop("missed"), summary.pop("below_floor")
        record.details["coverage"] = summary
        record.findings += [Finding("coverage", warning) for warning in summary.pop("warnings")]
        record.reason = (
            f"{summary['total']}% covered: {os.path.relpath(self._output / 'html' / 'index.html')}"
        )
        if below and floor:
            record.status, record.remedy = "failed", "test what is missed, or lower fail_under"
            record.reason = f"{summary['total']}% is below the floor of {summary['floor']:g}%"
        elif below:
            record.findings.append(Finding("floor", f"below the {summary['floor']:g}% that release asks for"))
        if changed:
            base, lines = changed
            # With no `source` in the settings, coverage knows nothing of a file that nothing imported.
            unmeasured = {name for name in lines if name.endswith(".py")} - {
                f["path"] for f in summary["files"]
            }
            summary["changed"] = {"base": base, "missed": missed, "unmeasured": sorted(unmeasured)}
            print(f"\nLines changed since {base} that no test ran:{'' if missed else ' none'}")
            print("".join(f"  {file}: {numbers}\n" for file, numbers in missed.items()), end="", flush=True)
            if unmeasured:
                print(f"Changed, but not measured: {', '.join(sorted(unmeasured))}", flush=True)
        return record

    def _ask(self, question: dict[str, Any]) -> dict[str, Any]:
        if self._child is None:
            self.prepare(sys.executable, None)
        assert self._child
        with locked(self._output / ".lock"):
            answer, _ = self._child.process.communicate(json.dumps(question).encode() + b"\n")
        summary: dict[str, Any] = json.loads(answer) if answer else {"error": "coverage crashed; see above"}
        return summary


def _with_layers(table: str, files: list[dict[str, Any]]) -> str:
    """coverage's own table, with a first column for the layers that ran each file."""
    layers = {os.path.normpath(file["path"]): ", ".join(file["layers"]) or "-" for file in files}
    width = max(map(len, ["Layers", *layers.values()])) + 2
    rows: list[str] = []
    for row in table.splitlines():
        name = re.sub(r"(?:\s+\d+){2,4}\s+[\d.]+%.*", "", row)
        cell = "-" * width if row.startswith("---") else "Layers" if not rows else layers.get(name, "")
        rows.append(f"{cell:{width}}{row}".rstrip())
    return "\n" + "\n".join(rows)
