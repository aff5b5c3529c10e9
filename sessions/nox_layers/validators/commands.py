"""``nox -s`` commands inside shell text."""

import re
from collections.abc import Iterable, Iterator

from nox_layers.errors import nearest
from nox_layers.validators.problems import Problem

_NOX = re.compile(
    r"""(?<![\w.-])(?:nox|nox\.exe|noxfile\.py)(?:[@=]=?[\d.]+)?((?:[^\S\n]|\\\n)(?:\\\n|(?!\snox\s).)*)"""
)
_WORD = re.compile(
    r"""(?:"[^"\n]*"|'[^'\n]*'|\$\{\{.*?\}\}|<\w[\w-]*>|\\[^\n]|\([^\s()]*\)|[^\s"'\\;&|<>()`])+|[;&|<>()`]"""
)
_SELECTS = re.compile(r"(?:-[rRv]*[se]|--sessions?(?:=|$))(.*)")
_OTHER_NOXFILE = re.compile(r"-f|--noxfile(=.*)?")
_PLACEHOLDER = re.compile(r"[$%{<\[*…]|\.\.\.|^[A-Z][A-Z0-9_]*$")


class Sessions:
    """The names that ``nox -s`` takes."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = {_plain(name) for name in names}
        self._names |= {name.partition("(")[0] for name in self._names}

    def check(self, name: str, line: int) -> Iterator[Problem]:
        if name and not _PLACEHOLDER.search(name) and _plain(name) not in self._names:
            yield Problem(line, f"there is no session {name!r}. {nearest(name, self._names)}")


def _plain(name: str) -> str:
    return re.sub(r"""["'\\ ]""", "", name)


def named_sessions(script: str) -> Iterator[tuple[int, str]]:
    """Each name after ``nox -s``, with the number of lines before its command."""
    position = lines = counted = 0
    in_comment = False
    while found := _NOX.search(script, position):
        position = found.start(1)
        *earlier, line = script[counted:position].split("\n")
        lines, counted = lines + len(earlier), position
        in_comment = (in_comment and not earlier) or bool(re.search(r"(?:^|\s)#", line))
        if not in_comment:
            yield from ((lines, name) for name in _selected(word[0] for word in _WORD.finditer(found[1])))


def _selected(words: Iterable[str]) -> list[str]:
    names, selecting = [], False
    for word in words:
        if word in ("--", *";&|<>()`") or word.startswith("#"):
            break
        if _OTHER_NOXFILE.fullmatch(word):
            return []
        if word.startswith("-"):
            option = _SELECTS.fullmatch(word)
            selecting, word = bool(option), option[1] if option else ""
        # A lone digit is the descriptor of a redirection, as in 2>&1.
        if selecting and word and not word.isdigit():
            names.append(word[1:-1] if word[0] == word[-1] and word[0] in "\"'" else word)
    return names
