"""The digest that each input has now, and which facts therefore no longer hold."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from nox_layers import tree
from nox_layers.impact.store import Fact, Store, unpack
from nox_layers.plugin.tracing import places

CODE = frozenset({"function", "module", "effects"})
HASHED = CODE | {"file"}
#: They only gather other facts.
_GATHERING = frozenset({"shared", "collected", "fixture", "kept", "modules", "unseen", "mention"})
#: A tree's name: whether it has the test files too.
WHOLE, SOURCES = "whole", "sources"

#: They tell of the terminal or the run, and differ from one to the next.
_PASSING = re.compile(
    r"_|OLDPWD|PWD|SHLVL|COLUMNS|LINES|WINDOWID|STY|GPG_TTY|PYTEST_CURRENT_TEST|PYTHONDONTWRITEBYTECODE"
    r"|(TERM|SSH|TMUX|VSCODE|ITERM|KITTY|WT|GNOME_TERMINAL|XDG_SESSION|NOX)(_.*)?"
)
_REPORTS = re.compile(
    r"(^|/)((coverage|htmlcov|test-results|playwright-report|\.next|\.turbo|\.cache)/(?!.*\.py$)"
    r"|\.coverage(\.|$)|\.DS_Store$)|\.(log|tsbuildinfo|sw[a-p])$|~$"
)


class Present:
    """Each answer is worked out once, so make a new one after time has passed."""

    def __init__(
        self, root: Path, cache: Path, env: Mapping[str, str], setup: Mapping[str, str | None]
    ) -> None:
        self.root, self.cache, self.env, self.setup = root, cache, env, setup
        self.outlines = str(root / ".nox" / "layers" / "cache" / "outlines")
        self.hashes: dict[str, str | None] = {}
        #: Why a Python file could not be split into functions.
        self.unreadable: dict[str, str] = {}
        self._code: dict[str, dict[tuple[str, str], str]] = {}
        self._trees: dict[str, list[str]] = {}
        self._importable = places.Importable()

    def hash(self, paths: Iterable[str]) -> None:
        """Prepare for the questions about these files."""
        self.hashes = tree.hash_files(self.root, {*paths, *self.hashes}, self.cache / "hashes.json")

    def files(self, scope: str, which: str) -> list[str]:
        """Under a folder, with paths from the root."""
        if scope not in self._trees:
            prefix = "" if scope == "." else f"{scope}/"
            names = (
                prefix + name for name in tree.list_files(self.root / scope) if not _REPORTS.search(name)
            )
            self._trees[scope] = sorted(names)
        return [name for name in self._trees[scope] if which == WHOLE or not _is_for_tests(name)]

    def digest(self, kind: str, path: str, name: str) -> str | None:
        if kind in CODE:
            return self._read_code(path).get((kind, name))
        file = os.path.join(self.root, path)
        match kind:
            case "file":
                return self.hashes[path] or ""
            case "lookup":
                return self._importable(file)
            case "stat":
                return places.presence(file)
            case "folder":
                return places.listing(file)
            case "walk":
                return places.collectable(file)
            case "tree":
                return tree.digest(self.files(path, name))
            case "variable":
                return tree.digest([name, self.env[name]]) if name in self.env else ""
            case "environment":
                return tree.digest(
                    {key: value for key, value in self.env.items() if not _PASSING.fullmatch(key)}
                )
        return self.setup.get(name)

    def _read_code(self, path: str) -> dict[tuple[str, str], str]:
        if path not in self._code:
            from nox_layers.plugin.tracing import outline

            try:
                self._code[path] = outline.load(os.path.join(self.root, path), self.outlines).digests()
            except OSError:
                self._code[path] = {("effects", ""): ""}
            except SyntaxError as error:
                self._code[path] = {}
                self.unreadable[path] = f"line {error.lineno}: {error.msg}" if error.lineno else str(error)
        return self._code[path]

    def broken(self, store: Store, also: Iterable[str] = ()) -> list[int]:
        """The facts that no longer hold. ``also`` are more files to hash meanwhile."""
        self.hash({*also, *[fact[1] for fact in store.facts if fact and fact[0] in HASHED]})
        same = {path for path, content in store.contents.items() if self.hashes.get(path) == content}
        return [
            number
            for number, fact in enumerate(store.facts)
            if fact and not (fact[1] in same and fact[0] in CODE) and fact[0] not in _GATHERING
            if self.digest(*fact[:3]) != fact[3]
        ]

    def explain(self, store: Store, number: int) -> str:
        """The change that broke a fact."""
        kind, path, name, digest = store.facts[number] or ("", "", "", "")
        if kind == "setup":
            return f"{name} changed"
        if kind in ("variable", "environment"):
            return f"the variable {name} changed" if name else "the environment changed"
        if digest == places.UNSETTLED:
            return f"{path} changed during the last run"
        if kind == "lookup":
            return f"the module {path.removeprefix('./')} can now be imported"
        if not os.path.exists(self.root / path):
            return f"{path} was deleted"
        if path in self.unreadable:
            return f"{path} cannot be parsed ({self.unreadable[path]})"
        if kind in ("walk", "tree"):
            if kind == "walk":
                old, new = set(digest.split("/")), set(places.collectable(str(self.root / path)).split("/"))
                old, new = (
                    {f"{path}/{entry}".removeprefix("./") for entry in each if entry} for each in (old, new)
                )
            else:
                old = {fact[1] for linked in unpack(store.links[number]) if (fact := store.facts[linked])}
                new = set(self.files(path, name))
            if differing := sorted(new - old) or sorted(old - new):
                more = f" (and {len(differing) - 1} more)" if differing[1:] else ""
                return f"{differing[0]} was {'added' if new - old else 'deleted'}{more}"
        return describe((kind, path, name, digest), "changed" if digest else "was added")


def _is_for_tests(path: str) -> bool:
    return places.is_test_file(path) or os.path.basename(path) == "conftest.py"


def describe(fact: Fact, verb: str) -> str:
    kind, path, name, _ = fact
    if kind == "function":
        return f"{path}: {name.rstrip(chr(39))} {verb}"
    if kind in CODE:
        return f"{path}: the text outside its functions {'changed' if verb == 'was added' else verb}"
    return f"the listing of {path}/ {verb}" if kind in ("folder", "walk", "tree") else f"{path} {verb}"


def spread(store: Store, broken: Iterable[int]) -> dict[int, int]:
    """Every fact that falls with these, and the one that it falls with."""
    causes = {number: number for number in broken}
    # Most edits are to functions that only tests name.
    if causes and not causes.keys().isdisjoint(unpack(b"".join(store.links))):
        linked_from: defaultdict[int, list[int]] = defaultdict(list)
        for number, links in enumerate(store.links):
            for linked in unpack(links) if links else ():
                linked_from[linked].append(number)
        pending = list(causes)
        for number in pending:
            for user in linked_from.get(number, ()):
                if user not in causes:
                    causes[user] = causes[number]
                    pending.append(user)
    return causes
