"""Takes secrets out of exchanges.

A value under a telling name, such as ``api_key``, is replaced where it stands and remembered. Before a
cassette is saved, each remembered value is replaced wherever it appears, and a scan checks that none is left.
"""

from __future__ import annotations

import base64
import contextlib
import functools
import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TypeVar
from urllib.parse import quote, quote_plus, unquote, unquote_plus

from nox_layers.evidence.keys import KEY_SHAPES
from nox_layers.fakes.cassettes.messages import (
    CassetteError,
    Exchange,
    Message,
    Request,
    Response,
    as_text,
    decompressed,
)
from nox_layers.plugin.isolation.credentials import PLACEHOLDER

M = TypeVar("M", bound=Message)

#: A shorter value may well be ordinary text, so it is replaced only under its name.
SHORTEST = 8

_SECRET_NAME = re.compile(
    r"(authorization|authentication|(?<![a-z])auth|secret|password|passwd|passphrase|credential|assertion|jwt"
    r"|(api|access|secret|private|subscription|account|auth|license|session)_?key(_?id)?|session_?id"
    r"|(amz|goog|oauth)_signature|code_?verifier|secret_?(string|value|binary))s?$|[a-z]_?token$"
)
_PAGING = re.compile(r"page|paging|pagination|next|continu|cursor|sync|(?<![a-z])(bos|eos|pad|unk)_")
#: Names that often hold something else, each with the length from which its value counts as a secret.
_DOUBTFUL = {"token": SHORTEST}
_DOUBTFUL_IN_URLS = {**_DOUBTFUL, "key": 20, "sig": 20, "signature": 20, "code": 20, "appid": 20}

_STRING = r'"[^"\\]*(?:\\.[^"\\]*)*"'
_JSON_FIELD = re.compile(rf'"([\w.-]{{1,64}})"\s*:\s*({_STRING}|\[\s*{_STRING}(?:\s*,\s*{_STRING})*)')
_URL_FIELD = re.compile(r"""(?:^|[?&#]|&amp;)([\w.%\[\]-]{1,64})=([^&#\s"'<>\\]+)""")
_XML_FIELD = re.compile(r"<(?:\w{1,32}:)?([\w-]{1,64})>([^<]+)(?=</)")
_PART_FIELD = re.compile(r'; name="([\w.-]{1,64})"\r\n(?:[^\r\n]+\r\n){,3}\r\n([^\r\n]+)')
_URL_PASSWORD = re.compile(r"(://)[^/\s:@\"]*:([^/\s@\"]+)(?=@)")
#: Not inside a longer word, as any of them can turn up by chance in base64.
_KEYS = {word: rf"(?<![\w-]){shape}" for word, shape in KEY_SHAPES.items()}


@functools.lru_cache(maxsize=4096)
def _plain_name(name: str) -> str:
    return re.sub(r"[\W_]+", "_", unquote(name).lower()).strip("_")


@functools.lru_cache(maxsize=4096)
def _is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not (name.endswith("token") and _PAGING.search(name))


class Scrubber:
    def __init__(self, values: Iterable[str] = (), names: Iterable[str] = ()) -> None:
        self._names = {_plain_name(name) for name in names}
        #: Each secret's spellings, by their first characters, so that a search costs the same for any number.
        self._spellings: dict[str, set[str]] = {}
        self._known: set[str] = set()
        for value in values:
            self._remember(value)

    def by_name(self, message: M) -> M:
        """A copy without the secrets that their name or their shape gives away."""
        headers = {
            name: [self._header(name, each) for each in all_] for name, all_ in message.headers.items()
        }
        copy = replace(message, headers=headers)
        copy.set_body(
            self._text(message.body.decode(errors="surrogateescape")).encode(errors="surrogateescape")
        )
        _change_urls(copy, self._text)
        return copy

    def clean(self, exchanges: list[Exchange]) -> list[Exchange]:
        cleaned = [(self.by_name(request), self.by_name(response)) for request, response in exchanges]
        for request, response in cleaned:
            for message in (request, response):
                message.headers = {
                    name: list(map(self.by_value, all_)) for name, all_ in message.headers.items()
                }
                # Replacing bytes would corrupt a binary body.
                if (text := as_text(message.body)) is not None:
                    message.set_body(self.by_value(text).encode())
                _change_urls(message, self.by_value)
            response.reason = self.by_value(response.reason)
            if any(self._found(text) for message in (request, response) for text in _readings(message)):
                url = self.by_value(unquote(request.uri))
                raise CassetteError(
                    f"a secret is still in {request.method} {url}, in a binary or encoded form that "
                    "cannot be scrubbed. Use a fake for that request, or mark the test `network`"
                )
        return cleaned

    def by_value(self, text: str) -> str:
        for spelling in sorted(self._found(text), key=len, reverse=True):
            text = text.replace(spelling, PLACEHOLDER)
        return text

    def _found(self, text: str) -> set[str]:
        starts: Iterable[str] = self._spellings
        if len(self._spellings) > 100:
            starts = {start for i in range(len(text)) if (start := text[i : i + SHORTEST]) in self._spellings}
        return {spelling for start in starts for spelling in self._spellings[start] if spelling in text}

    def _remember(self, value: str) -> None:
        # A password of "password" must not take the field's own name with it.
        is_name = _SECRET_NAME.fullmatch(value.lower()) or value.lower() in ("access_token", "client_secret")
        if len(value) < SHORTEST or PLACEHOLDER in value or is_name or value in self._known:
            return
        self._known.add(value)
        raw, escaped = value.encode(errors="replace"), json.dumps(value)[1:-1]
        encoded = [
            quote(raw),
            quote(raw, safe=""),
            quote_plus(raw),
            base64.b64encode(raw).decode().rstrip("="),
        ]
        for spelling in (value, escaped, escaped.replace("/", "\\/"), *encoded):
            self._spellings.setdefault(spelling[:SHORTEST], set()).add(spelling)

    def is_secret(self, name: str, value: str = "", doubtful: dict[str, int] = _DOUBTFUL) -> bool:
        name = _plain_name(name)
        return (
            name in self._names or _is_secret_name(name) or len(value) >= doubtful.get(name, len(value) + 1)
        )

    def _hide(self, *values: str) -> str:
        for value in values:
            self._remember(value)
        return PLACEHOLDER

    def _header(self, name: str, value: str) -> str:
        if name.lower() in ("cookie", "set-cookie"):
            # A cookie's name and attributes stay, as clients act on them. A plain word is a setting.
            def cookie(match: re.Match[str]) -> str:
                return (
                    PLACEHOLDER if re.fullmatch("[a-z]{,10}", match[0]) else self._hide(match[0].strip('"'))
                )

            return re.sub(r"(?<==)[^;]+", cookie, value, count=int(name.lower() == "set-cookie"))
        if name.lower() == "www-authenticate" or not self.is_secret(name, value):
            return self._text(value)
        scheme, _, credentials = value.partition(" ")
        if scheme.lower() == "basic":
            with contextlib.suppress(ValueError):
                user, _, password = base64.b64decode(credentials).decode().partition(":")
                self._remember(password or user)
        return self._hide(value, credentials)

    def _text(self, text: str) -> str:
        def json_field(name: str, value: str) -> str:
            if not self.is_secret(name, value[1:-1]):
                return value
            return re.sub(
                _STRING, lambda each: f'"{self._hide(_unescaped(each[0]))}"' if each[0][2:] else '""', value
            )

        def url_field(name: str, value: str) -> str:
            secret = self.is_secret(name, value, _DOUBTFUL_IN_URLS)
            return self._hide(value, unquote_plus(value)) if secret else value

        def plain_field(name: str, value: str) -> str:
            return self._hide(value) if self.is_secret(name, value) else value

        for sign, pattern, change in (
            ('"', _JSON_FIELD, json_field),
            ("=", _URL_FIELD, url_field),
            ("</", _XML_FIELD, plain_field),
            ("; name=", _PART_FIELD, plain_field),
            ("@", _URL_PASSWORD, lambda _, value: self._hide(value, unquote(value))),
        ):
            if sign in text:
                text = pattern.sub(functools.partial(_change_value, change), text)
        lowered = text.lower()
        for word, shape in _KEYS.items():
            if word in lowered:
                text = re.sub(shape, lambda match: self._hide(match[0]), text)
        return text


def _change_value(change: Callable[[str, str], str], match: re.Match[str]) -> str:
    return match.string[match.start() : match.start(2)] + change(match[1], match[2])


def _change_urls(message: Message, change: Callable[[str], str]) -> None:
    if isinstance(message, Request):
        message.uri = change(message.uri)
    elif isinstance(message, Response):
        message.extra = {key: change(value) for key, value in message.extra.items()}


def _unescaped(literal: str) -> str:
    try:
        return str(json.loads(literal))
    except ValueError:
        return literal[1:-1]


def _readings(message: Message) -> Iterator[str]:
    """Every way to read a message that could give a secret back."""
    yield unquote(repr(replace(message, body=b"")))
    text = decompressed(message.body, "gzip").decode(errors="replace")
    yield text
    if "%" in text:
        yield unquote(text)
    if "\0" in text:  # UTF-16
        yield text.replace("\0", "")
    if "\\u" in text:
        yield re.sub(r"\\u([0-9a-fA-F]{4})", lambda match: chr(int(match[1], 16)), text)
