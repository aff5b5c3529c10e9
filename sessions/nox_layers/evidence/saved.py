"""A run as it was saved: its report.json, and the folder with each test's result and the evidence."""

from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from nox_layers.errors import UserError
from nox_layers.evidence.records import FORMAT_VERSION, Moment, Record, Report, TestResult
from nox_layers.evidence.results import Results, read_results


class _Header(msgspec.Struct):
    version: int


class _Note(msgspec.Struct):
    text: str
    time: Moment


class _Merged(msgspec.Struct):
    command: list[str]


class _Details(msgspec.Struct):
    notes: list[_Note] = []
    merged: list[_Merged] = []


class _Rendered(msgspec.Struct):
    """The free-form parts of a report that a rendering relies on."""

    details: _Details | None = None


@dataclass
class SavedRun:
    #: The folder of report.json: .nox/layers, or a copy of it.
    output: Path
    report: Report
    #: Why it no longer describes this checkout.
    stale: str | None = None
    _tests: dict[int, list[TestResult]] = field(default_factory=dict)

    @classmethod
    def load(cls, file: Path) -> "SavedRun":
        try:
            data = file.read_bytes().removeprefix(b"\xef\xbb\xbf")
            if (version := msgspec.json.decode(data, type=_Header).version) > FORMAT_VERSION:
                raise UserError(
                    f"{file} has format version {version}, which is newer than ours: upgrade nox-layers"
                )
            msgspec.json.decode(data, type=_Rendered)
            return cls(file.parent, msgspec.json.decode(data, type=Report))
        except OSError as error:
            raise UserError(f"{file} cannot be read: {error.strerror}") from None
        except msgspec.ValidationError as error:
            raise UserError(f"{file} is not a report of nox-layers ({error}): leave it out") from None
        except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
            raise UserError(f"{file} is truncated or not JSON ({error}): run its job again") from None

    def path(self, record: Record, name: str = "") -> Path | None:
        """A file of the record's, if it is there. A report from elsewhere cannot name one outside its run."""
        if record.folder is None:
            return None
        parts = (part.replace("\\", "/") for part in (self.report.folder, record.folder, name))
        try:
            path = self.output.joinpath(*parts).resolve(strict=True)
        except (OSError, ValueError):
            return None
        return path if self.output.resolve() in path.parents else None

    def link(self, path: Path) -> str:
        return path.relative_to(self.output.resolve()).as_posix()

    def tests(self, record: Record) -> list[TestResult]:
        """Every selected test's last result. A layer that is not pytest's has only its failures."""
        if id(record) not in self._tests:
            try:
                results = read_results(folder) if (folder := self.path(record)) else Results()
                found = {test.id: test for test in results.errors} | results.tests
                found = msgspec.convert(msgspec.to_builtins(found), dict[str, TestResult])
            except (TypeError, ValueError, LookupError, RecursionError, msgspec.ValidationError):
                raise UserError(f"{folder} has results that are not ours: run its job again") from None
            for failure in record.failures:
                if failure.id not in found or found[failure.id].outcome != "failed":
                    found[failure.id] = failure
            self._tests[id(record)] = list(found.values())
        return self._tests[id(record)]

    def failures(self, record: Record) -> list[TestResult]:
        return [test for test in self.tests(record) if test.outcome == "failed"]
