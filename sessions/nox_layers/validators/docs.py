"""Markdown pages: links, anchors, images, front matter and ``nox -s`` commands. Nothing is fetched."""

import functools
import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from nox_layers.errors import nearest
from nox_layers.validators.commands import Sessions, named_sessions
from nox_layers.validators.pages import Page, read_page
from nox_layers.validators.problems import Malformed, Problem

#: An address with a scheme or host, a path from a site's root, or a template's expression.
_NOT_RELATIVE = re.compile(r"[a-zA-Z][\w+.-]*:|/|.*\{[{%]")
#: These serve page.md as "page", "page/" or "page.html".
_SITE_GENERATORS = ("mkdocs.y*ml", "zensical.toml", "doc*/conf.py", "doc*/_config.yml", "doc*/.vitepress")


def is_markdown(name: str) -> bool:
    return name.lower().endswith((".md", ".markdown"))


def repository_of(root: Path) -> Path:
    return next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)


class Docs:
    def __init__(self, root: Path, sessions: Sessions, cache: Path | None = None) -> None:
        self._root, self._sessions = root, sessions
        self._repository = repository_of(root)
        self._is_site = any(any(root.glob(pattern)) for pattern in _SITE_GENERATORS)
        self._page = functools.cache(functools.partial(_read_page, cache=cache))
        self._names = functools.cache(_names_in)
        self._missing = functools.cache(self._find_missing)

    def check(self, file: Path, required: list[str]) -> Iterator[Problem]:
        """``required`` are the keys that its front matter must have."""
        page = self._page(file)
        yield from page.problems
        if missing := ", ".join(key for key in required if key not in (page.front_matter or ())):
            remedy = (
                "add it" if page.front_matter is not None else "start the page with it, between lines of ---"
            )
            yield Problem(1, f"the front matter needs {missing}: {remedy}")
        for line, target in page.links:
            if not _NOT_RELATIVE.match(unquote(target)) and (fault := self._fault(file, target)):
                yield Problem(line, f"broken link {unquote(target)}: {fault}")
        # A nested project's pages speak of its own sessions.
        folders = (folder for folder in file.parents if self._root in folder.parents)
        if not any("noxfile.py" in self._names(folder) for folder in folders):
            for line, code in page.code:
                for offset, name in named_sessions(code):
                    yield from self._sessions.check(name, line + offset)

    def _fault(self, file: Path, target: str) -> str | None:
        address, _, anchor = target.partition("#")
        if relative := unquote(address.partition("?")[0]):
            file = Path(os.path.normpath(os.path.join(os.path.dirname(file), relative)))
            if file.parts[: len(self._repository.parts)] != self._repository.parts:
                return None  # On GitHub, ../../issues is one of the repository's own pages.
            if (fault := self._missing(file)) and (
                not self._is_site or self._missing(file := file.with_suffix(".md"))
            ):
                return fault
        anchor = _composed(unquote(anchor)).lower().removeprefix("user-content-")
        if anchor in ("", "top") or re.fullmatch(r"l\d+(-l\d+)?", anchor) or not is_markdown(file.name):
            return None
        try:
            anchors = self._page(file).anchors
        except Malformed as error:
            return f"{file.name} is malformed at line {error.problem.line}"
        return None if anchor in anchors else f"{file.name} has no such heading. {_suggest(anchor, anchors)}"

    def _find_missing(self, file: Path) -> str | None:
        """Compares names itself, so that macOS and Windows see the letter case as a web server would."""
        folder = self._repository
        for part in file.relative_to(folder).parts:
            if _composed(part) not in (names := self._names(folder)):
                return f"there is no {part!r}. {_suggest(part, names)}"
            folder /= part
        return None


def _suggest(word: str, valid: set[str]) -> str:
    if same := [name for name in valid if name.lower() == word.lower()]:
        return f"Did you mean {same[0]!r}?"
    offer = nearest(word, valid) if len(valid) < 500 else ""
    return offer if 0 < len(offer) < 120 and valid else "Correct the link, or remove it."


def _read_page(file: Path, cache: Path | None) -> Page:
    page = read_page(file, cache)
    page.anchors = set(map(_composed, page.anchors))
    return page


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def _names_in(folder: Path) -> set[str]:
    return set(map(_composed, os.listdir(folder))) if os.path.isdir(folder) else set()
