"""Turns what the probes saw, here or in a child process, into facts."""

from __future__ import annotations

import contextlib
import hashlib
import marshal
import os
import stat

from nox_layers.plugin import process
from nox_layers.plugin.tracing import places
from nox_layers.plugin.tracing.places import TO_FILL, is_test_file
from nox_layers.plugin.tracing.probes import LIBRARY, PICKER, PYTEST
from nox_layers.plugin.tracing.units import Bag, Fact, Sources
from nox_layers.system.processes import is_alive

#: Their mere presence changes what pytest does. Its other looks are covered by the folders that it lists.
_SETS_UP_PYTEST = frozenset(
    {"conftest.py", "__init__.py", "pyproject.toml", "tox.ini", "setup.cfg"}
    | {f"{dot}pytest.{kind}" for dot in ("", ".") for kind in ("ini", "toml")}
)
_SMALL = 1_000_000
_STYLES_OUTPUT = frozenset({"TERM", "COLORTERM", "COLUMNS", "LINES", "NO_COLOR", "FORCE_COLOR", "PY_COLORS"})


class Child:
    def __init__(self) -> None:
        self.bag = Bag()
        #: Its name, until it reports that it is traced. ``None`` for a fork.
        self.unseen: str | None = None
        #: It belongs to a fixture or to every test, and not to the test during which it works.
        self.is_lasting = False


class Uses:
    def __init__(self, root: str, cache: str, started: int) -> None:
        self.root, self._started = root, started
        self.sources = Sources(root, cache, started)
        #: The inputs of every test.
        self.shared = Bag(("shared", "", "", ""))
        #: The folders in which pytest looked for tests.
        self.walk = Bag()
        #: The running test's inputs.
        self.test: Bag | None = None
        self._importable = places.Importable()
        self._found: list[tuple[str, Bag]] = []
        self._made: set[str] = set()
        self._writers: dict[str, Bag] = {}
        self._first_seen: dict[tuple[str, str], Fact] = {}
        self._children: dict[int, Child] = {}
        self._new_children: set[int] = set()
        self._log, self._read_to = "", 0

    def is_made(self, path: str) -> bool:
        """Whether the run itself made this path, or a folder above it."""
        while path and path not in self._made:
            path = path.rpartition("/")[0]
        return bool(path)

    def add(self, event: str, name: str, asker: str, bag: Bag) -> None:
        is_pytest = asker == PYTEST and self.test is None
        user = self.shared if asker == LIBRARY else bag
        if event in ("make", "write"):
            self._writers[name] = bag
            if event == "make":
                self._made.add(name)
        elif event == "child":
            pid, _, program = name.partition(" ")
            self._child(int(pid), bag).unseen = program
        elif event == "found":
            self._found.append((name, bag))
        elif event == "unseen":
            bag.add(("unseen", "", name, ""))
        elif event == "import":
            if not is_pytest:
                user.add((event, "", name, ""))
        elif event in ("variable", "environment"):
            is_ours = name.startswith("NOX_LAYERS_") or name in process.per_worker_variables
            if not is_ours and not (asker == PYTEST and name in _STYLES_OUTPUT):
                user.add((event, "", name, TO_FILL))
        else:
            # A cache on disk: whoever reads it depends on the code that wrote it.
            if (
                event == "read"
                and (writer := self._writers.get(name)) is not None
                and writer is not self.test
            ):
                bag.add(writer)
            if self.is_made(name):
                return
            if event == "list" and (is_pytest or asker == PICKER):
                self.walk.add(self._fact("walk", name))
            elif asker == PICKER:
                self.walk.add(self._fact(event, name))
            elif event == "stat" and is_pytest and name.rpartition("/")[2] not in _SETS_UP_PYTEST:
                if not (fact := self._fact(event, name))[3]:
                    self.walk.add(fact)
            else:
                user.add(self._fact(event, name))

    def _fact(self, event: str, name: str) -> Fact:
        """The first sight counts: a change after it then shows as one."""
        if (event, name) not in self._first_seen:
            path = os.path.join(self.root, name)
            if event == "walk":
                kind, value = "walk", places.collectable(path)
            elif event == "list":
                kind, value = "folder", places.listing(path)
            elif event == "lookup":
                kind, value = event, self._importable(path)
            else:
                kind, value = "stat", places.presence(path)
                if event == "read" and value.startswith("file"):
                    kind, value = "file", self._content(path)
            self._first_seen[event, name] = (kind, name, "", value)
        return self._first_seen[event, name]

    def _content(self, path: str) -> str:
        """As ``tree.hash_file`` gives it. nox's process does the large files, as it has a cache."""
        with contextlib.suppress(OSError):
            if stat.S_ISREG((found := places.real_stat(path)).st_mode) and found.st_size < _SMALL:
                with open(path, "rb") as file:
                    content = hashlib.sha256(file.read()).hexdigest()[:20]
                if not places.changed_since(path, self._started):
                    return content + "x" * bool(found.st_mode & stat.S_IXUSR)
        return TO_FILL

    def use_log(self, path: str) -> None:
        """Children report here from now on. Those of the process that we were forked from serve us too."""
        self._log, self._read_to = path, 0
        self._children, self._new_children = {}, set()

    def _child(self, pid: int, owner: Bag) -> Child:
        child = self._children.setdefault(pid, Child())
        if not child.is_lasting:
            owner.add(child.bag)
            child.is_lasting = owner.fact is not None
            self._new_children.add(pid)
        return child

    def read_log(self, owner: Bag) -> None:
        """``owner`` was at work since the last reading."""
        try:
            if places.real_stat(self._log).st_size == self._read_to:
                return
        except OSError:
            return
        with open(self._log, "rb") as file:
            file.seek(self._read_to)
            while True:
                try:
                    pid, event, name, asker = marshal.load(file)
                except EOFError:
                    return
                self._read_to = file.tell()
                self._add_from_child(pid, event, name, asker, owner)

    def _add_from_child(self, pid: int, event: str, name: str, asker: str, owner: Bag) -> None:
        child = self._child(pid, owner)
        if event == "start":
            child.unseen = ""
        elif event == "child":
            inner, _, program = name.partition(" ")
            grandchild = self._child(int(inner), child.bag)
            grandchild.is_lasting |= child.is_lasting
            # It may have reported before its parent did.
            grandchild.unseen = program if grandchild.unseen is None else grandchild.unseen
        elif event == "code":
            line, _, path = name.partition(" ")
            if not self.is_made(path):
                source = self.sources.get(path)
                child.bag.add(source.unit(int(line)) if source else self._fact("read", path))
        else:
            # What a library caches in a child ends with the child.
            self.add(event, name, asker if asker == PYTEST else "", child.bag)

    def settle_children(self) -> None:
        """A child that outlives its test reports each thing once, whichever later tests it serves."""
        while self._new_children:
            child = self._children[pid := self._new_children.pop()]
            if not child.is_lasting and is_alive(pid):
                child.is_lasting = True
                self.shared.add(child.bag)

    def finish(self) -> None:
        self.read_log(self.shared)
        # Such as a module with a syntax error, or one that was only looked for.
        for path, bag in self._found:
            if not self.sources.has_run(path) and not is_test_file(path):
                self.add("read", path, "", bag)
        for child in self._children.values():
            if child.unseen:
                child.bag.add(("unseen", "", child.unseen, ""))
            elif child.unseen is None:  # A fork has all that we keep, and does not say what it names.
                child.bag.update(*self.sources.kept.values())
