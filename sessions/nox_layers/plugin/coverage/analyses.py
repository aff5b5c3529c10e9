"""Parses and analyses each file once for all the reports. coverage has no public way to share that work."""

from __future__ import annotations

import contextlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from coverage import Coverage
    from coverage.results import Analysis


class SharedAnalyses:
    def __init__(self, cov: Coverage) -> None:
        #: Of each file that a report has had so far.
        self.analyses: dict[str, Analysis] = {}
        self._reporters: dict[str, Any] = {}
        self._modified: dict[str, int | None] = {}
        self._analyse, self._new_reporter = cov._analyze, cov._get_file_reporter
        vars(cov).update(_analyze=self._analysis, _get_file_reporter=self._reporter)

    def _reporter(self, file: Any) -> Any:
        if not isinstance(file, str):
            return self._new_reporter(file)
        if file not in self._reporters:
            self._reporters[file] = self._new_reporter(file)
        return self._reporters[file]

    def _analysis(self, file: Any, *args: Any, **keywords: Any) -> Analysis:
        name = getattr(file, "filename", file)
        if name not in self.analyses:
            try:
                self.analyses[name] = self._analyse(file, *args, **keywords)
            except Exception:
                # One that has failed to parse would not fail in the same way again.
                self._reporters.pop(name, None)
                raise
        return self.analyses[name]

    def read_ahead(self, files: dict[str, bool]) -> None:
        """``files`` tells whether each one's branches are wanted. The report will raise any fault."""
        for file in filter(lambda name: name.endswith(".py"), files):
            with contextlib.suppress(Exception):
                self._modified[file], reporter = _modified(file), self._new_reporter(file)
                reporter.lines()
                if files[file]:
                    reporter.arcs()
                self._reporters[file] = reporter
                regions = list(reporter.code_regions())
                vars(reporter)["code_regions"] = regions.copy

    def forget_edited(self) -> None:
        """A build step may have written a file after it was read."""
        for file, modified in self._modified.items():
            if _modified(file) != modified:
                self._reporters.pop(file, None)


def _modified(file: str) -> int | None:
    return os.stat(file).st_mtime_ns if os.path.exists(file) else None
