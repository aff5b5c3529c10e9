"""Keeps the tests that belong to the running layer, and counts the others."""

from __future__ import annotations

import fnmatch
import functools
import glob
import os
import re
from collections import Counter
from collections.abc import Collection, Generator, Sequence
from pathlib import Path

import pytest

from nox_layers.protocol import DESELECTED, DROPPED, LEFT_TO, UNCLAIMED, Claim, Settings


def _inside(path: str, parent: str) -> bool:
    return path == parent or path.startswith(parent + os.sep)


def _covers(starts: Sequence[str], path: str) -> bool:
    return any(_inside(path, os.path.abspath(start)) for start in starts)


class Picker:
    def __init__(self, settings: Settings, config: pytest.Config) -> None:
        self.claims = settings.claims
        self.mine = next(
            (c for c in self.claims if c.layer == settings.layer), Claim(settings.layer, catch_all=True)
        )
        self.markers = {claim.marker for claim in self.claims if claim.marker}
        #: Tests that were collected but are not for this run, by the reason.
        self.left: Counter[str] = Counter()
        # By identity: holding the items would keep them alive.
        self._deselected: set[int] = set()
        self.owners = functools.cache(self._owners)
        # pytest reads the conftests of its arguments first, and they may define the options in ours.
        given = config.known_args_namespace.file_or_dir
        if not any(os.path.exists(argument.partition("::")[0]) for argument in given):
            usual = [
                path for pattern in config.getini("testpaths") for path in glob.glob(pattern, recursive=True)
            ]
            given[:] = self._starts(usual or ["."]) if self.mine.paths else given

    def _starts(self, usual: Sequence[str]) -> list[str]:
        """Where to collect: our paths and, if our tests can be anywhere, where pytest would look."""
        if not (self.mine.marker or self.mine.catch_all):
            usual = []
        paths = list(self.mine.paths)
        if marker := self.mine.marker:
            # Another layer leaves us its marked tests, though pytest may not look there by itself.
            theirs = (path for claim in self.claims for path in claim.paths if _inside(path, os.getcwd()))
            paths += [path for path in theirs if not _covers(usual, path) and _holds(path, marker)]
        starts = list(usual)
        for path in paths:
            if not _covers(starts, path):
                starts.append(path)
        return starts

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        if not config.option.file_or_dir:
            config.args = self._starts(config.args)

    def _owners(self, path: str, markers: frozenset[str] = frozenset()) -> tuple[Claim, ...]:
        """The layers with the closest claim on a test. Layers whose claims are as close share it."""
        claims = [claim for claim in self.claims if not self._excludes(claim, path)]
        marked = [claim for claim in self.claims if claim.marker in markers]
        if manual := [claim for claim in marked if claim.manual]:
            return tuple(claim for claim in manual if claim in claims)
        depths = [max((len(p) for p in claim.paths if _inside(path, p)), default=0) for claim in claims]
        by_path = [
            claim for claim, depth in zip(claims, depths, strict=True) if depth and depth == max(depths)
        ]
        # A marker takes a test from a manual layer's folder nowhere: it may cost money.
        if by_path and all(claim.manual for claim in by_path):
            return tuple(by_path)
        marked = [claim for claim in marked if claim in claims and self._visible(claim, path, by_path)]
        return tuple(marked or by_path or [claim for claim in claims if claim.catch_all])

    def _visible(self, marked: Claim, path: str, by_path: Collection[Claim]) -> bool:
        """Whether the marker's layer imports this file. Both layers must agree, or a test would be lost."""
        others = [claim for claim in by_path if claim is not marked]
        apart = any(claim.packages != marked.packages for claim in others) and len(others) == len(by_path)
        return not apart or _mentions(path, marked.marker or "")

    @staticmethod
    def _excludes(claim: Claim, path: str) -> bool:
        return any(
            _inside(path, p) or fnmatch.fnmatch(path, p.replace(f"**{os.sep}", "*")) for p in claim.exclude
        )

    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        """Leave other layers' files alone, as their imports may be missing here."""
        path = str(collection_path)
        # --doctest-modules would import it, and a layer has no nox.
        if path.endswith(f"{os.sep}noxfile.py") and not _has_doctests(collection_path):
            return True
        if any(_inside(own, path) for own in self.mine.paths):
            return None
        owners = self.owners(path)
        if self.mine in owners or collection_path.name == "__init__.py":
            return None
        marker = self.mine.marker
        if self._excludes(self.mine, path):
            return True
        if not marker:
            # What a deeper layer excludes falls back to us.
            returns = any(_inside(p, path) or "*" in p for claim in owners for p in claim.exclude)
            return None if returns and collection_path.is_dir() else True
        if all(
            claim.packages == self.mine.packages or not any(_inside(path, p) for p in claim.paths)
            for claim in owners
        ):
            return None
        return None if _holds(path, marker) else True

    def _owners_of(self, item: pytest.Item) -> tuple[Claim, ...]:
        return self.owners(
            str(item.path), frozenset(self.markers.intersection(m.name for m in item.iter_markers()))
        )

    @pytest.hookimpl(hookwrapper=True, specname="pytest_collection_modifyitems")
    def pytest_count_what_others_take_out(self, items: list[pytest.Item]) -> Generator[None, None, None]:
        before = list(items)
        yield
        if len(items) < len(before):
            kept = set(map(id, items))
            for item in before:
                if id(item) not in kept and self.mine in self._owners_of(item):
                    self.left[DESELECTED if id(item) in self._deselected else DROPPED] += 1

    def pytest_deselected(self, items: Sequence[pytest.Item]) -> None:
        self._deselected.update(map(id, items))

    # Last, so that markers which a conftest adds count.
    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> None:
        kept, others = [], []
        for item in items:
            owners = self._owners_of(item)
            if self.mine in owners:
                kept.append(item)
                continue
            others.append(item)
            if self.mine in self.owners(str(item.path)) or (not owners and self.mine.catch_all):
                self.left[LEFT_TO + owners[0].layer if owners else UNCLAIMED] += 1
        if others:
            items[:] = kept
            config.hook.pytest_deselected(items=others)


def _has_doctests(file: Path) -> bool:
    return file.is_file() and b">>>" in file.read_bytes()


def _holds(path: str, marker: str) -> bool:
    files = map(str, Path(path).rglob("*.py")) if os.path.isdir(path) else [path]
    return any(_mentions(file, marker) for file in files)


@functools.cache
def _mentions(path: str, marker: str) -> bool:
    """Whether a file, or a conftest above it, names the marker."""
    pattern = re.compile(
        rf"""mark\.{re.escape(marker)}\b|add_marker\(\s*["']{re.escape(marker)}["']""".encode()
    )
    files = [Path(path), *(folder / "conftest.py" for folder in Path(path).parents)]
    return any(file.is_file() and pattern.search(file.read_bytes()) for file in files)
