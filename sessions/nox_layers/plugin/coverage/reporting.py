"""Combines data files and writes the reports: ``python -m`` this, with the options as its argument.

It starts with the tests, to have its imports and parsing done. It then reads one line of JSON, with
``inputs`` (a layer, its checkout and a data file each) and ``changed`` (lines by file), and answers
with the summary.
"""

from __future__ import annotations

import gc
import io
import json
import os
import sys
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nox_layers.errors import UserError
from nox_layers.plugin.coverage import import_coverage
from nox_layers.plugin.coverage.analyses import SharedAnalyses
from nox_layers.plugin.coverage.paths import ProjectFiles
from nox_layers.system.forks import meanwhile
from nox_layers.tree import read_cache, write_cache

if TYPE_CHECKING:
    from coverage import Coverage
    from coverage.results import Analysis

_LAST_FILES = "files.json"


class Reports:
    def __init__(self, options: dict[str, Any]) -> None:
        from coverage import Coverage
        from coverage.files import PathAliases

        self._root, self._output = Path(options["root"]), Path(options["output"])
        os.chdir(options["base"])
        self._cov = cov = Coverage(data_file=None, config_file=options["config"] or True)
        source = options["source"] or self._listed("run:source")
        self._folders = [Path(name).resolve() for name in source if os.path.isdir(name)]
        self._packages = [
            name for name in source + self._listed("run:source_pkgs") if not os.path.isdir(name)
        ]
        # A wheel's files had other paths while they were measured, so what [run] leaves out is left out here.
        include = self._listed("report:include") or ([] if source else self._listed("run:include"))
        cov.set_option("report:include", _absolute(include))
        cov.set_option("report:omit", _absolute(self._listed("report:omit") + self._listed("run:omit")))
        # As under pytest-cov: a template can pass for Python. Each such file is named in the summary.
        cov.set_option("report:ignore_errors", True)
        cov.set_option("run:source", None)
        cov.set_option("run:relative_files", False)
        self._aliases = PathAliases()
        for result, *patterns in cov.config.paths.values():
            for pattern in patterns:
                self._aliases.add(pattern, os.path.abspath(result))
        cov.set_option("paths", {})
        if options["floor"] is not None:
            cov.set_option("report:fail_under", options["floor"])
        os.chdir(self._root)
        self._files = SharedAnalyses(cov)
        self._data = cov.get_data()
        self._layers: dict[Path, dict[str, set[int]]] = {}

    def _listed(self, option: str) -> list[str]:
        value: Any = self._cov.get_option(option)
        return list(value or [])

    def read_ahead(self) -> None:
        """Parse the files that the last report had, on the core that pytest's start-up leaves idle."""
        names = read_cache(self._output / _LAST_FILES)
        self._files.read_ahead({str(self._root / name): bool(branches) for name, branches in names.items()})

    def combine(self, inputs: Iterable[tuple[str, str | None, str]]) -> None:
        from coverage import CoverageData, CoverageException

        project = ProjectFiles(self._root)
        measured: dict[str, dict[str, set[Any]]] = {}
        tracers: dict[str, str] = {}
        branches: dict[bool, str] = {}
        for layer, checkout, file in inputs:
            try:
                data = CoverageData(file)
                data.read()
                files = project.map(data.measured_files(), checkout)
                aliased = {self._aliases.map(name): name for name in data.measured_files() - set(files)}
                files |= {aliased[name]: path for name, path in project.map(aliased, str(self._root)).items()}
                if not files and data.measured_files() and checkout is None:
                    raise UserError(f"{file} has no file of this project: leave it out")
                for context in sorted(contexts := data.measured_contexts()) or [""]:
                    if len(contexts) > 1:
                        data.set_query_context(context)
                    for name, path in files.items():
                        ran: list[Any] = (data.arcs(name) if data.has_arcs() else data.lines(name)) or []
                        if self._is_source(path, bool(ran)):
                            measured.setdefault(context, {}).setdefault(str(path), set()).update(ran)
                            lines = {line for arc in ran for line in arc} if data.has_arcs() else ran
                            self._layers.setdefault(path, {}).setdefault(layer, set()).update(lines)
                            tracers[str(path)] = data.file_tracer(name) or ""
                            branches[data.has_arcs()] = file
            except CoverageException as error:
                raise UserError(f"{file} is not whole coverage data ({error}): run its job again") from None
        if not branches:
            raise UserError(
                "none of the project's files was measured: check `source` in its coverage settings"
            )
        if len(branches) > 1:
            raise UserError(
                f"{branches[True]} has branches and {branches[False]} has not: measure both one way"
            )
        for context, by_file in measured.items():
            self._data.set_context(context)
            (self._data.add_arcs if True in branches else self._data.add_lines)(by_file)
        self._data.touch_files(tracers)  # Those that never ran count too.
        if tracers := {path: tracer for path, tracer in tracers.items() if tracer}:
            self._data.add_file_tracers(tracers)

    def _is_source(self, file: Path, ran: bool) -> bool:
        """A wheel is measured whole, whatever the project's ``source`` says."""
        if not self._folders and not self._packages:
            return (
                ran or bool(self._listed("run:plugins")) or bool(getattr(self._cov.config, "source_dirs", 0))
            )
        module = f".{'.'.join(file.with_suffix('').parts)}."
        return any(map(file.is_relative_to, self._folders)) or any(
            f".{name}." in module for name in self._packages
        )

    def write(self, changed: dict[str, list[int] | None]) -> dict[str, Any]:
        from coverage import CoverageData
        from coverage.results import should_fail_under

        cov, table = self._cov, io.StringIO()
        self._files.forget_edited()
        total = cov.report(file=table, output_format="text")
        analyses = {Path(name): analysis for name, analysis in sorted(self._files.analyses.items())}
        with meanwhile(lambda: cov.html_report(directory=str(self._output / "html"))):
            cov.xml_report(outfile=str(self._output / "coverage.xml"))
            (self._output / ".coverage").unlink(missing_ok=True)  # Only now, as it may have been an input.
            CoverageData(str(self._output / ".coverage")).update(self._data)
        names = (path.relative_to(self._root).as_posix() for path in analyses)
        write_cache(self._output / _LAST_FILES, dict.fromkeys(names, self._data.has_arcs()))

        floor, precision = cov.config.fail_under, cov.config.precision
        numbers = [analysis.numbers for analysis in analyses.values()]
        missed = {}
        for path, analysis in analyses.items():
            if (name := path.relative_to(self._root).as_posix()) in changed:
                missed[name] = _missed(cov, path, analysis, changed[name])
        return {
            "total": sum(numbers[1:], numbers[0]).pc_covered_str,
            "floor": floor,
            "below_floor": should_fail_under(total, floor, precision),
            "files": [self._summary(path, analysis) for path, analysis in analyses.items()],
            "missed": {name: lines for name, lines in missed.items() if lines},
            "table": table.getvalue(),
        }

    def _summary(self, path: Path, analysis: Analysis) -> dict[str, Any]:
        # Importing a file is not much of a test, so the layer that ran most of it comes first.
        ran = {layer: len(lines & analysis.statements) for layer, lines in self._layers.get(path, {}).items()}
        return {
            "path": path.relative_to(self._root).as_posix(),
            "percent": round(analysis.numbers.pc_covered, 2),
            "shown": analysis.numbers.pc_covered_str,
            "statements": analysis.numbers.n_statements,
            "missed": analysis.numbers.n_missing,
            "missing": analysis.missing_formatted(),
            "layers": sorted(filter(ran.get, ran), key=lambda layer: -ran[layer]),
        }


def _absolute(patterns: list[str]) -> list[str]:
    """A pattern with no slash is a file's name in any folder."""
    return [
        name if name.startswith(("*", "?")) or "/" not in name else os.path.abspath(name) for name in patterns
    ]


def _missed(cov: Coverage, path: Path, analysis: Analysis, lines: list[int] | None) -> str:
    from coverage.results import format_lines

    # A change to any line of a statement is a change to its first, which is the one that coverage counts.
    changed = (
        analysis.statements if lines is None else cov._get_file_reporter(str(path)).translate_lines(lines)
    )
    return format_lines(analysis.statements, analysis.missing & set(changed))


def main() -> None:
    gc.disable()
    options = json.loads(sys.argv[1])
    answer, sys.stdout = sys.stdout, sys.stderr
    import_coverage(options["side"])
    from coverage.exceptions import ConfigError, CoverageException

    said: dict[str, None] = {}
    warnings.showwarning = lambda message, *place, **more: said.setdefault(
        str(message).partition("; see ")[0]
    )
    try:
        reports = Reports(options)
        reports.read_ahead()
        question = json.loads(sys.stdin.readline())
        reports.combine(question["inputs"])
        summary = reports.write(question["changed"]) | {"warnings": list(said)}
    except (ConfigError, CoverageException, UserError, ImportError, OSError) as error:
        summary = {"error": str(error)}
    print(json.dumps(summary), file=answer, flush=True)
    os._exit(0)  # Freeing every file's syntax tree would only cost time.


if __name__ == "__main__":
    main()
