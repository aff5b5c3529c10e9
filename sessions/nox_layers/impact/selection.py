"""Which of a job's tests have not passed with today's inputs, and why."""

import functools
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from nox_layers.impact.present import Present, spread
from nox_layers.impact.store import NO_TRACE, Store, unpack

if TYPE_CHECKING:
    from nox_layers.impact.difference import Difference


@dataclass
class Selection:
    #: Why pytest must look for files that we know nothing of. All their tests run.
    search: str | None = None
    #: Why each known test runs, by its file.
    tests: dict[str, dict[str, str]] = field(default_factory=dict)
    #: Why each file must be collected again. Any new test in it runs.
    files: dict[str, str] = field(default_factory=dict)
    #: The tests that need not run, by file.
    passed: dict[str, list[str]] = field(default_factory=dict)
    #: The only files to collect, if there is no need to search.
    only: list[str] | None = None
    #: What the user should know, such as that the store was damaged.
    warnings: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.search or self.tests or self.files)

    @property
    def reasons(self) -> list[str]:
        """Each once."""
        of_tests = (reason for tests in self.tests.values() for reason in tests.values())
        return list(dict.fromkeys([*of_tests, *self.files.values(), *filter(None, [self.search])]))

    @property
    def unaffected(self) -> int:
        return sum(map(len, self.passed.values()))

    @property
    def is_partial(self) -> bool:
        return self.only is not None or any(self.passed.values())

    def skipped(self) -> set[str]:
        """The known files that need not be collected."""
        return self.passed.keys() - self.tests.keys() - self.files.keys()

    def options(self) -> dict[str, Any]:
        """For the plugin that leaves tests out."""
        skipped = self.skipped()
        return {
            "only": self.only,
            "skip": [*skipped] if self.only is None else [],
            "passed": {file: tests for file, tests in self.passed.items() if file not in skipped},
        }


def select(store: Store, present: Present, difference: "Difference | None" = None) -> Selection:
    broken = present.broken(store)
    differing = difference.differing(store) if difference else {}
    causes = spread(store, [*broken, *differing])
    stale, changed_now = causes.keys(), set(broken)

    @functools.cache
    def explain(cause: int) -> str:
        return present.explain(store, cause) if cause in changed_now else differing[cause]

    def reason(numbers: bytes) -> str | None:
        if stale.isdisjoint(unpack(numbers)):
            return None
        # A fact that the trace names itself is the closest to the test.
        hits = [number for number in unpack(numbers) if number in causes]
        return explain(causes[next((number for number in hits if causes[number] == number), hits[0])])

    selection = Selection()
    if store.walk is None:
        selection.search = "no run has looked at every file yet" if store.files else "nothing is recorded yet"
    else:
        selection.search = reason(store.walk)
    for path, file in store.files.items():
        if file.fact in causes:
            selection.files[path] = explain(causes[file.fact])
        elif not file.is_complete:
            selection.files[path] = "it has not been collected in full"
        if int not in map(type, file.tests.values()) and (not stale or stale.isdisjoint(file.traced())):
            selection.passed[path] = list(file.tests)
            continue
        passed = selection.passed[path] = []
        for name, trace in file.tests.items():
            if why := NO_TRACE[trace] if isinstance(trace, int) else reason(trace):
                selection.tests.setdefault(path, {})[name] = why
            else:
                passed.append(name)
    if not selection and not selection.unaffected:
        selection.search = "it had no test last time"
    elif selection and selection.unaffected and not selection.search:
        # There is no new file to find, but any conftest may bear on every test.
        conftests = (path for path in store.sources() if path.rpartition("/")[2] == "conftest.py")
        selection.only = sorted({*selection.tests, *selection.files, *conftests})
    selection.warnings += [f"{path} cannot be parsed ({why})" for path, why in present.unreadable.items()]
    return selection
