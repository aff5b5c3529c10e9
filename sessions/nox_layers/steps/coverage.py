"""Has every Python process of a job measured. The sessions that want coverage put it around their jobs."""

import json
import shlex
from pathlib import Path

import msgspec

from nox_layers.config.model import Layer
from nox_layers.config.suite import pytest_settings, settings_below
from nox_layers.evidence.coverage_reports import CoverageReports
from nox_layers.evidence.coverage_settings import pytest_cov_options
from nox_layers.evidence.records import Finding, Record
from nox_layers.plugin.coverage import DATA, OPTIONS_VARIABLE, UNSAVED
from nox_layers.steps import Proceed, Step
from nox_layers.steps.launch import Launch

#: In a record's folder.
FOLDER = "coverage-data"
_MODULE = "nox_layers.plugin.coverage.measuring"


class Measure(Step):
    needs_virtualenv = True

    def __init__(self, reports: CoverageReports) -> None:
        self._reports = reports

    def run(self, launch: Launch, proceed: Proceed) -> Record:
        virtualenv, layer, folder = launch.virtualenv, launch.layer, launch.folder / FOLDER
        if layer.is_check or virtualenv.recipe is None:
            return proceed(launch)
        side = None if virtualenv.has("coverage") else str(virtualenv.side_folder(["coverage[toml]>=7"]))
        self._reports.prepare(virtualenv.python, side, launch.job.python)
        folder.mkdir(parents=True)
        installed = launch.plugins.get("nox_layers.plugin.wheel", {}).get("modules", [])
        options = {"data": str(folder), "side": side, "installed": installed}
        launch.env[OPTIONS_VARIABLE] = json.dumps(msgspec.to_builtins(self._reports.settings) | options)
        # A second measurement in a process would pause ours.
        for name in ("COVERAGE_PROCESS_START", "COVERAGE_PROCESS_CONFIG"):
            launch.env.pop(name, None)
        if layer.runs_pytest and pytest_cov_options([*addopts(layer), *launch.args]).cov:
            launch.args += ["--no-cov"] if virtualenv.has("pytest-cov") else []
        launch.startup.append(_MODULE)
        launch.plugins[_MODULE] = {}

        record = proceed(launch)
        record.details["measured"] = {"checkout": str(launch.project.root.resolve())}
        for marker in sorted(folder.glob(f"{UNSAVED}*")):
            command = marker.read_text(encoding="utf-8", errors="replace")[:200]
            record.findings.append(
                Finding("coverage", f"a process was killed before it saved its data: {command}")
            )
        if layer.runs_pytest and record.status == "passed" and not data_files(folder):
            record.findings.append(Finding("coverage", "pytest saved no coverage data", fails=True))
        return record


def data_files(folder: Path) -> list[Path]:
    return [file for file in sorted(folder.glob(f"{DATA}.*")) if not file.name.endswith("-journal")]


def addopts(layer: Layer) -> list[str]:
    _, settings = pytest_settings(layer.folder) or settings_below(layer.folder) or (None, {})
    value = settings.get("addopts", [])
    return shlex.split(value) if isinstance(value, str) else list(value)
