"""Finds the recorded answer to a request, or says how the request differs from the nearest one."""

from __future__ import annotations

import difflib
import hashlib
import json
import re
from collections import deque
from collections.abc import Callable
from urllib.parse import parse_qsl, unquote, urlsplit

from nox_layers.fakes.cassettes.messages import Request, Response, as_text
from nox_layers.plugin.isolation.credentials import PLACEHOLDER

_DEFAULT_PORTS = {"http": ":80", "https": ":443"}
_MOST_DIFF_LINES = 60


def origin(uri: str) -> str:
    parts = urlsplit(uri)
    host = parts.netloc.rpartition("@")[2].lower()
    return f"{parts.scheme}://{host.removesuffix(_DEFAULT_PORTS.get(parts.scheme, ':'))}"


def describe(request: Request, is_ignored: Callable[[str, object], bool], match_body: bool) -> str:
    """A scrubbed request as text that is the same for all requests which mean the same.

    Headers, the order of fields and ignored fields play no part.
    """

    def fields(text: str, sign: str) -> list[str]:
        pairs = parse_qsl(text, keep_blank_values=True, errors="backslashreplace")
        pairs.sort(key=lambda pair: pair[0])
        return [f"{sign}{name}={value!r}" for name, value in pairs if not is_ignored(name, value)]

    def kept(pairs: list[tuple[str, object]]) -> dict[str, object]:
        return {name: value for name, value in pairs if not is_ignored(name, value)}

    def body() -> list[str]:
        content, kind = request.body, request.header("content-type")
        if boundary := re.search(r'boundary="?([^";]+)', kind):
            content = content.replace(boundary[1].encode(), b"BOUNDARY")
        if (text := as_text(content)) is None:
            return [f"{len(content)} bytes with SHA-256 {hashlib.sha256(content).hexdigest()}"]
        try:
            data = json.loads(text, object_pairs_hook=kept)
            return [json.dumps(data, indent=1, sort_keys=True, ensure_ascii=False)]
        except (ValueError, RecursionError):
            is_form = "x-www-form-urlencoded" in kind and re.fullmatch(r"[^=\s]+=\S*", text)
            return fields(text, "&") if is_form else [text]

    parts = urlsplit(request.uri)
    # An escaped slash is not a slash.
    path = "%2F".join(unquote(piece, errors="backslashreplace") for piece in re.split("%2[fF]", parts.path))
    lines = [f"{request.method} {origin(request.uri)}{path or '/'}", *fields(parts.query, "?")]
    return "\n".join(lines + body() if match_body and request.body else lines)


class Index:
    """Recorded responses by their request's description. Each is handed out once, in the recorded order."""

    def __init__(self, repeat: bool) -> None:
        self._repeat = repeat
        self._left: dict[str, deque[Response]] = {}
        #: Descriptions with a secret under an ordinary name or in the path, where any value matches.
        self._with_gaps: dict[str, list[str]] = {}

    def add(self, description: str, response: Response) -> None:
        self._left.setdefault(description, deque()).append(response)
        if PLACEHOLDER in description:
            self._with_gaps[description] = description.split(PLACEHOLDER)

    def take(self, description: str) -> Response | None:
        if description not in self._left:
            fitting = (known for known, pieces in self._with_gaps.items() if _fits(pieces, description))
            description = next(fitting, description)
        if not (responses := self._left.get(description)):
            return None
        if len(responses) == 1:
            if self._repeat:
                return responses[0]
            self._with_gaps.pop(description, None)
        return responses.popleft()

    def explain_miss(self, description: str) -> str:
        if description in self._left:
            return "It was made more often than it was recorded."
        if not self._left:
            return "The cassette holds no request."
        lines = description.splitlines()
        wanted = set(lines)

        def closeness(known: str) -> tuple[bool, int, bool, int]:
            first, *_ = theirs = known.splitlines()
            shared = next(
                (i for i, (a, b) in enumerate(zip(first, lines[0], strict=False)) if a != b), len(first)
            )
            return first == lines[0], -len(wanted ^ set(theirs)), bool(self._left[known]), shared

        nearest = max(self._left, key=closeness).splitlines()
        diff = list(
            difflib.unified_diff(nearest, lines, "nearest recorded request", "this request", lineterm="")
        )
        return "\n".join(diff[:_MOST_DIFF_LINES] + ["..."] * (len(diff) > _MOST_DIFF_LINES))


def _fits(pieces: list[str], text: str) -> bool:
    """Whether ``text`` is ``pieces`` with part of a line in each gap."""
    first, *middle, last = pieces
    if not (text.startswith(first) and text.endswith(last)):
        return False
    at, end = len(first), len(text) - len(last)
    for piece in middle:
        if (found := text.find(piece, at + 1, end)) < 0 or "\n" in text[at:found]:
            return False
        at = found + len(piece)
    return at < end and "\n" not in text[at:end]
