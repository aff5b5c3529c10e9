"""Adds one run's traces to the store. What the run did not finish stays as it was."""

import functools
import json
import os
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec

from nox_layers.impact import git, test_repository
from nox_layers.impact import store as stored
from nox_layers.impact.present import CODE, HASHED, SOURCES, WHOLE, Present, spread
from nox_layers.impact.selection import Selection
from nox_layers.impact.store import Fact, File, Store, pack, unpack
from nox_layers.plugin.tracing.places import BROWSER, TO_FILL, UNSETTLED, changed_since

#: The name in the fact of a file that no one was seen to read.
_GUESSED = "guessed"
_BUILT = re.compile(r"(^|/)(dist|build|out|target)/")


class Collection(msgspec.Struct):
    files: dict[str, int]
    tests: dict[str, list[str]]
    walk: list[int] = []
    #: Files that could not be collected; ``""`` for a folder.
    broken: list[str] = []
    is_finished: bool = True
    always: list[tuple[str, str]] = []
    left: int = 0


class Traces(msgspec.Struct):
    """What one process saw. Its first fact gathers the inputs of every test."""

    facts: list[Fact]
    links: list[list[int]]
    #: A name, a file, whether it passed, and its facts.
    tests: list[tuple[str, str, bool, list[int]]] = []
    #: From the main process.
    collection: Collection | None = None


@dataclass
class Run:
    traces: list[Traces]
    selection: Selection
    #: By the file system's clock.
    started: int
    #: The inputs as they were when the selection was made.
    before: Present
    #: The user's arguments left tests out, so a file may have more than were seen.
    is_filtered: bool
    #: It began with a build, whose sources are inputs of every test.
    has_build: bool


class Merger:
    def __init__(self, store: Store, present: Present, run: Run) -> None:
        self._store, self._present, self._run = store, present, run
        for traces in run.traces:
            self._open_trees(traces)
        files = {fact[1] for traces in run.traces for fact in traces.facts if fact[0] in HASHED}
        self._broken = present.broken(store, files)
        self._stale = spread(store, self._broken)
        #: A fact that still holds is used again, and gains the new links.
        self._numbers = {fact: n for n, fact in enumerate(store.facts) if fact and n not in self._stale}
        self._free = [number for number, fact in enumerate(store.facts) if fact is None]
        self._moved = set(filter(self._has_moved, files))
        #: The tests that this run passed, by file.
        self.passed: list[tuple[str, str]] = []
        self.has_failures = False

    def _has_moved(self, path: str) -> bool:
        return changed_since(os.path.join(self._present.root, path), self._run.started)

    def _open_trees(self, traces: Traces) -> None:
        """A program that we cannot see into may use any file and any variable."""
        numbers = {fact: number for number, fact in enumerate(traces.facts)}

        def number(fact: Fact) -> int:
            if fact not in numbers:
                numbers[fact] = len(traces.facts)
                traces.facts.append(fact)
                traces.links.append([])
            return numbers[fact]

        for (kind, path, name, _), links in zip(traces.facts, traces.links, strict=True):
            if kind == "unseen":
                links.append(number(("tree", ".", SOURCES if name == BROWSER else WHOLE, TO_FILL)))
                links.append(number(("environment", "", "", TO_FILL)))
            elif kind == "tree":
                links += [
                    number(("file", file, _GUESSED, TO_FILL)) for file in self._present.files(path, name)
                ]
            elif kind == "mention":
                # One that changed during the run is what the test writes.
                files = (file for file in self._unread.get(name, ()) if not self._has_moved(file))
                links += [number(("file", file, _GUESSED, TO_FILL)) for file in files]

    @functools.cached_property
    def _unread(self) -> dict[str, list[str]]:
        """By name, the files that Python never opened. Code that mentions one may hand it to a C library."""
        facts = [*self._store.facts, *(fact for traces in self._run.traces for fact in traces.facts)]
        read = {fact[1] for fact in facts if fact and fact[0] == "file" and not fact[2]}
        found: dict[str, list[str]] = {}
        for path in self._present.files(".", SOURCES):
            if path not in read:
                found.setdefault(path.rpartition("/")[2], []).append(path)
        return found

    def _settle(self, fact: Fact) -> Fact | None:
        """With the digest that the test saw. ``None`` if the run made it, and it is no input."""
        kind, path, name, digest = fact
        present, before = self._present, self._run.before
        if os.path.isabs(path) and kind not in CODE and self._is_passing(fact):
            return None
        if digest != TO_FILL:
            return fact
        now = present.digest(kind, path, name)
        if kind == "file":
            # Written again with the same content is no change.
            if (
                path in self._moved
                and (not now or now != before.hashes.get(path))
                and not self._is_output(fact)
            ):
                now = UNSETTLED
        elif kind == "tree" and any(
            content and content != present.hashes.get(file) and not os.path.exists(present.root / file)
            for file, content in before.hashes.items()
            if (path == "." or file.startswith(f"{path}/")) and not _BUILT.search(file)
        ):
            now = UNSETTLED
        return kind, path, name, UNSETTLED if now is None else now

    def _is_passing(self, fact: Fact) -> bool:
        """Whether something outside the project is only a temporary file."""
        kind, path, _, digest = fact
        if kind == "stat" and digest == "folder":
            return True
        anchor = path if digest or (kind == "lookup" and os.path.exists(path)) else os.path.dirname(path)
        is_temporary = not os.path.exists(anchor) or path.startswith(tempfile.gettempdir())
        return is_temporary and changed_since(anchor, self._run.started)

    def _is_output(self, fact: Fact) -> bool:
        """Whether a file that changed during the run was, by all signs, written by the run."""
        _, path, name, _ = fact
        if _BUILT.search(path):
            return name == _GUESSED or self._run.has_build
        return name == _GUESSED and path.startswith(self._ignored)

    @functools.cached_property
    def _ignored(self) -> tuple[str, ...]:
        """What git ignores, less what people keep there and edit."""
        try:
            args = ["ls-files", "--others", "--ignored", "--exclude-standard", "--directory", "-z"]
            listed = git.names(self._present.root, *args)
        except git.GitError:
            return ()
        return tuple(name for name in listed if name != f"{test_repository.FOLDER}/" and ".env" not in name)

    def _add(self, traces: Traces) -> list[int]:
        """The store's number for each fact; -1 for one that is left out."""
        store, numbers = self._store, []
        for raw in traces.facts:
            if (fact := self._settle(raw)) is None:
                numbers.append(-1)
                continue
            if fact not in self._numbers:
                if not self._free:
                    self._free.append(len(store.facts))
                    store.facts.append(None)
                    store.links.append(b"")
                self._numbers[fact] = self._free.pop()
                store.facts[self._numbers[fact]] = fact
            numbers.append(self._numbers[fact])
        for number, links in zip(numbers, traces.links, strict=True):
            if links:
                store.links[number] = pack([*unpack(store.links[number]), *_renumber(links, numbers)])
        return numbers

    def merge(self) -> None:
        files = self._store.files
        outcomes: dict[tuple[str, str], bytes | int] = {}
        always: set[tuple[str, str]] = set()
        for traces in self._run.traces:
            numbers = self._add(traces)
            if traces.collection:
                self._add_collection(traces.collection, numbers)
                always.update(traces.collection.always)
            # A later process overrules an earlier, as a serial rerun does; within one, any failure counts.
            failed = {(file, name) for name, file, passed, _ in traces.tests if not passed}
            for name, file, _, facts in traces.tests:
                outcomes[file, name] = (
                    stored.FAILED if (file, name) in failed else pack(_renumber([0, *facts], numbers))
                )
        # Without the main process's traces, the inputs of every test are not all known.
        is_whole = any(traces.collection for traces in self._run.traces)
        for (file, name), outcome in outcomes.items():
            self.has_failures |= outcome == stored.FAILED
            if file in files and (is_whole or outcome == stored.FAILED):
                files[file].tests[name] = outcome
                self.passed += [(file, name)] * (outcome != stored.FAILED)
        for file, name in always:
            if file in files:
                files[file].tests[name] = stored.ALWAYS

    def _add_collection(self, collection: Collection, numbers: list[int]) -> None:
        store, only = self._store, self._run.selection.only
        is_full = collection.is_finished and not self._run.is_filtered
        self.has_failures |= bool(collection.broken)
        allowed, broken = set(collection.files if only is None else only), set(collection.broken)
        for path, fact in collection.files.items():
            old = store.files.get(path) or File(-1, False, {})
            if fact:
                store.links[numbers[fact]] = pack([*unpack(store.links[numbers[fact]]), numbers[0]])
            tests = {name: old.tests.get(name, stored.NOT_RUN) for name in collection.tests.get(path, [])}
            if is_full and path in allowed and path not in broken:
                store.files[path] = File(numbers[fact], True, tests)
            else:
                is_complete = old.is_complete and old.fact == numbers[fact] and path not in broken
                store.files[path] = File(numbers[fact], is_complete, old.tests | tests)
        if "" in broken:
            store.walk = None
        elif is_full and only is None:
            store.walk = pack(_renumber([0, *collection.walk], numbers))
            for path in store.files.keys() - collection.files.keys() - self._run.selection.skipped():
                del store.files[path]

    def finish(self) -> None:
        store = self._store
        store.drop_unused()
        doubtful = self._moved | {fact[1] for number in self._broken if (fact := store.facts[number])}
        paths = {fact[1] for fact in store.facts if fact and fact[0] in CODE} - doubtful
        store.contents = {path: content for path in paths if (content := self._present.hashes[path])}


def _renumber(facts: list[int], numbers: list[int]) -> Iterator[int]:
    return (number for number in map(numbers.__getitem__, facts) if number >= 0)


def read_traces(folder: Path) -> list[Traces]:
    """In the order in which the processes ended."""
    # The standard library's reader, as a test's name may hold a lone surrogate.
    return [
        msgspec.convert(json.loads(file.read_bytes()), Traces) for file in sorted(folder.glob("[0-9]*.json"))
    ]
