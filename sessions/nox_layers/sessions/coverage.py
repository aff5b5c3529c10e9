"""Measures coverage across layers, and combines it."""

import contextlib
import os
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from nox_layers.config.model import Layer, Project
from nox_layers.errors import UserError
from nox_layers.evidence.coverage_reports import CoverageReports, Input
from nox_layers.evidence.coverage_settings import CoverageSettings, find_settings
from nox_layers.evidence.records import Record
from nox_layers.plan.model import Request
from nox_layers.sessions.call import Call
from nox_layers.sessions.naming import USAGE, take_named_jobs
from nox_layers.steps.coverage import FOLDER, Measure, addopts, data_files


def run(call: Call) -> None:
    named = take_named_jobs(call)
    parser = call.parser()
    parser.usage = USAGE
    parser.add_argument("--base", metavar="REF", help="list the lines changed since REF that no test ran")
    parser.add_argument(
        "--combine", nargs="+", type=Path, metavar="PATH", help="run nothing; combine this data"
    )
    parser.add_argument("--floor", action="store_true", help="fail below the project's fail_under")
    jobs = [job for job in call.jobs("full") if not job.layer.is_check] if named is None else named
    request = call.request(jobs, parser)
    if paths := request.options["combine"]:
        _combine(call, request, paths)
    else:
        _measure(call, request, _settings(call.project, request), floor=request.options["floor"])


def run_measured(call: Call, request: Request, *, floor: bool) -> None:
    """Run ``request``, with coverage only if the project has a floor for it."""
    settings = _settings(call.project, request)
    if settings.has_floor:
        _measure(call, request, settings, floor=floor)
    else:
        call.run(request)


def combine_records(project: Project, records: list[Record], folder: Path) -> Iterator[Record]:
    """The coverage of merged jobs, if any was measured."""
    if inputs := _inputs(records, folder):
        settings = _settings(project, Request(jobs=[]))
        with contextlib.closing(CoverageReports(project, settings)) as reports:
            reports.discard_earlier()
            yield reports.record(inputs, floor=False)


def _settings(project: Project, request: Request) -> CoverageSettings:
    layers = [job.layer for job in request.jobs] or project.layers.values()
    tested = [layer for layer in layers if layer.runs_pytest]

    def args(layer: Layer) -> list[str]:
        return [
            *addopts(layer),
            *shlex.split(os.environ.get("PYTEST_ADDOPTS", "")),
            *layer.keys.args,
            *request.args,
        ]

    folders = list(dict.fromkeys([project.root, *(layer.folder for layer in tested)]))
    return find_settings(folders, [(layer.folder, args(layer)) for layer in tested])


def _changed(project: Project, request: Request) -> tuple[str, dict[str, Any]] | None:
    if (base := request.options.get("base")) is None:
        return None
    from nox_layers.evidence.changed_lines import changed_lines

    return base, changed_lines(project.root, base)


def _measure(call: Call, request: Request, settings: CoverageSettings, floor: bool) -> None:
    changed = _changed(call.project, request)
    with contextlib.closing(CoverageReports(call.project, settings)) as reports:
        if not call.flags.install_only:
            reports.discard_earlier()

        def conclude(records: list[Record], folder: Path) -> Iterator[Record]:
            if inputs := _inputs(records, folder):
                yield reports.record(inputs, floor=floor, changed=changed)
            elif any(record.status == "passed" and not record.is_check for record in records):
                yield Record(
                    name="coverage", status="failed", is_check=True, reason="no layer ran any Python"
                )

        call.run(request, around=[Measure(reports)], conclude=conclude)


def _inputs(records: Iterable[Record], folder: Path) -> list[Input]:
    inputs: list[Input] = []
    for record in records:
        if record.folder and "measured" in record.details:
            # A job's second process has a folder inside the job's own.
            files = data_files(folder / record.folder.partition("/")[0] / FOLDER)
            inputs += [(record.layer, record.details["measured"]["checkout"], str(file)) for file in files]
    return inputs


def _combine(call: Call, request: Request, paths: list[Path]) -> None:
    from nox_layers.evidence.merging import find_reports
    from nox_layers.evidence.saved import SavedRun

    inputs: list[Input] = []
    for path in paths:
        if path.is_file() and path.suffix != ".json":
            found: list[Input] = [(path.name, None, str(path))]
        else:
            runs = [SavedRun.load(file) for file in find_reports(path)]
            found = [
                item for run in runs for item in _inputs(run.report.layers, run.output / run.report.folder)
            ]
            found += [
                (file.name, None, str(file))
                for file in sorted(path.glob(".coverage*"))
                if "coveragerc" not in file.name
            ]
        if not found:
            raise UserError(
                f"{path} has no coverage data: pass a data file, or .nox/layers after `nox -s coverage`"
            )
        inputs += found
    with contextlib.closing(CoverageReports(call.project, _settings(call.project, request))) as reports:
        record = reports.record(
            inputs, floor=request.options["floor"], changed=_changed(call.project, request)
        )
    if record.status == "failed":
        raise UserError(record.reason)
    print(record.reason)
