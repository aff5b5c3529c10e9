"""Finds secrets in text: the values of certain variables, passwords in addresses, and keys."""

import binascii
import functools
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from urllib.parse import quote, quote_plus, unquote

from nox_layers.config.env_files import env_file_variables
from nox_layers.config.model import Layer, Project
from nox_layers.evidence.keys import KEY_SHAPES
from nox_layers.plugin.isolation.credentials import SECRET_NAMES

HIDDEN = "[hidden"

_SECRET_NAME = re.compile(
    r"(?:KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|_PASS|_PWD|_AUTH)(?:_\d+)?$"
)
#: Switches and stock passwords. Hiding these words would hide nothing, and garble much.
_NOT_SECRET = {"true", "false", "none", "test", "tests", "testing", "local", "password", "postgres", "secret"}
#: Any part of a long secret is hidden once it has one of its pieces of this length.
_PIECE = 12

_IN_ADDRESS = r"://[^\s/:@\"']*:([^\s/\"]+)@"
_QUOTED = r"""["']?\]? ?[=:] ?b?(?:'([^'\n]+)'|"([^"\n]+)")"""
_BARE = r"=([^\s&;,'\"()<>\[\]{}\\]+)(?=[\s&;'\"\\]|$)"
_FIELDS = (
    "password",
    "passwd",
    "api_key",
    "api-key",
    "apikey",
    "secret_key",
    "client_secret",
    "access_token",
)
#: By a lower-case word that the text must have; most text has none, and then nothing is compiled.
_SHAPES = {
    "://": _IN_ADDRESS,
    **{field: f"(?i){field}(?:{_QUOTED}|{_BARE})" for field in _FIELDS},
    "authorization": r"""(?i)authorization["']?[:,=] ?b?["']?(?:bearer|basic|token) ([\w.~+/=-]{8,})""",
    **KEY_SHAPES,
}

Span = tuple[int, int, str]


class Scrubber:
    def __init__(self, secrets: Iterable[tuple[str, str]] = ()) -> None:
        """``secrets`` are pairs of a variable's name and a value to hide."""
        self._secrets = list(secrets)
        self._names = {form: name for name, value in self._secrets for form in _forms(value)}
        self._starts = tuple(
            secret[:size] for secret in self._names for size in range(3, min(len(secret), 200))
        )

    @classmethod
    def of(cls, project: Project, env: Mapping[str, str] = {}, *jobs_layers: Layer) -> "Scrubber":
        """For the secrets in our variables, the layers', .env files and ``env``. A job may need more."""
        layers = [*project.layers.values(), *jobs_layers]
        gates = {name for layer in layers for name in layer.needed_variables}
        sources = [os.environ, *(layer.keys.env for layer in layers), env]
        variables = [*(item for each in sources for item in each.items()), *env_file_variables(project)]
        return cls({secret for item in variables for secret in _secrets(*item, gates)})

    def knowing(self, variables: Iterable[tuple[str, str]]) -> "Scrubber":
        """One that also hides the secrets among these names and values."""
        return Scrubber([*(found for pair in variables for found in _secrets(*pair, set())), *self._secrets])

    def __call__(self, text: str) -> str:
        parts, done = [], 0
        for start, end, name in sorted(self.spans(text), key=lambda span: (span[0], -span[1], not span[2])):
            if start >= done:
                parts += [text[done:start], f"{HIDDEN} {name}]" if name else f"{HIDDEN}]"]
            done = max(done, end)
        return "".join([*parts, text[done:]])

    def spans(self, text: str) -> Iterator[Span]:
        for secret, name in self._names.items():
            yield from ((start, end, name) for start, end in _occurrences(secret, text))
        lowered = text.lower()
        for word, shape in _SHAPES.items():
            for found in re.finditer(shape, text) if word in lowered else ():
                if HIDDEN not in found[0]:
                    yield (*found.span(found.lastindex or 0), "")

    def may_continue(self, text: str) -> bool:
        """Whether ``text`` ends in what could be the first part of a secret."""
        return text.endswith(self._starts)


def scrub_json_strings(text: str, scrub: Callable[[str], str]) -> str:
    """Scrubs inside each string, so that the text is still JSON."""

    @functools.cache
    def clean(string: str) -> str:
        try:
            value = json.loads(string)
        except ValueError:
            return scrub(string)
        return string if (scrubbed := scrub(value)) == value else json.dumps(scrubbed)

    return re.sub(r'"(?:[^"\\\n]++|\\.)*+"', lambda string: clean(string[0]), text)


def is_text(data: bytes) -> bool:
    return b"\0" not in data[:4096]


def _secrets(name: str, value: str, gates: set[str]) -> Iterator[tuple[str, str]]:
    value = value.strip()
    if name in gates:
        candidates = [value] if len(value) >= 4 else []
    elif (name.upper() in SECRET_NAMES or _SECRET_NAME.search(name.upper())) and len(value) >= 6:
        # Not the name of a file of credentials, nor a placeholder.
        candidates = [] if os.path.exists(value) or (value.startswith("{") and value[1] != '"') else [value]
    else:
        candidates = []
    if candidates and "\n" in value:
        candidates += [line.strip() for line in value.splitlines() if len(line.strip()) > 2 * _PIECE]
    if "://" in value or "password=" in value:
        passwords = re.findall(_IN_ADDRESS, value) + re.findall(f"password{_BARE}", value)
        candidates += [form for found in passwords if len(found) >= 6 for form in (found, unquote(found))]
    return ((name, candidate) for candidate in candidates if candidate.lower() not in _NOT_SECRET)


def _forms(value: str) -> set[str]:
    """A value as code, JSON, addresses and markup spell it."""
    raw = os.fsencode(value)
    markup = value.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace('"', "&quot;")
    forms = {value, repr(value)[1:-1], json.dumps(value)[1:-1], quote(raw, safe=""), quote_plus(raw), markup}
    if len(raw) >= 8:
        forms.add(binascii.b2a_base64(raw, newline=False).decode().rstrip("="))
    return forms


def _positions(part: str, text: str) -> Iterator[int]:
    position = text.find(part)
    while position >= 0:
        yield position
        position = text.find(part, position + len(part))


def _common(first: str, second: str) -> int:
    return len(os.path.commonprefix([first, second]))  # noqa: RUF071 - these are no paths


def _occurrences(secret: str, text: str) -> Iterator[tuple[int, int]]:
    size = len(secret)
    for start in _positions(secret, text):
        neighbours = text[max(start - 1, 0) : start] + text[start + size : start + size + 1]
        if size >= 6 or not any(map(str.isalnum, neighbours)):
            yield start, start + size
    # pytest shortens a long value to 'first...last'.
    for head in _positions(secret[:5], text) if size > _PIECE else ():
        end = head + _common(secret, text[head : head + size])
        if text.startswith("...", end):
            yield head, end
    for tail in _positions(secret[-5:], text) if size > _PIECE else ():
        start = tail + 5 - _common(secret[::-1], text[max(tail + 5 - size, 0) : tail + 5][::-1])
        if text.endswith("...", 0, start):
            yield start, tail + 5
    # Its diffs and wrapped lines show other parts. Parts of an address or a path are ordinary text.
    if 2 * _PIECE <= size <= 400 and not re.search(r"://|%3A%2F|\s|^/|:\\", secret):
        for offset in {*range(0, size - _PIECE, _PIECE), size - _PIECE}:
            for found in _positions(secret[offset : offset + _PIECE], text):
                before = _common(secret[:offset][::-1], text[max(found - offset, 0) : found][::-1])
                yield found - before, found + _common(secret[offset:], text[found : found + size])
