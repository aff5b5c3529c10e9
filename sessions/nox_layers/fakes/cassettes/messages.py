"""Requests and responses as cassettes hold them: bodies are bytes, and never compressed."""

from __future__ import annotations

import importlib
import io
import json
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

Headers = dict[str, list[str]]

#: Of a file, and of a body once decompressed.
MOST_BYTES = 64 << 20
_DECODERS = {"br": ("brotli", "brotlicffi"), "zstd": ("compression.zstd", "backports.zstd", "zstandard")}


class CassetteError(AssertionError):
    """Not an ``OSError``, which clients would retry and suites would skip on."""


@dataclass
class Message:
    headers: Headers
    body: bytes

    def header(self, name: str) -> str:
        return ", ".join(
            value for key, values in self.headers.items() if key.lower() == name for value in values
        )

    def set_body(self, body: bytes) -> None:
        if body != self.body:
            length = [str(len(body))]
            self.headers = {
                k: length if k.lower() == "content-length" else v for k, v in self.headers.items()
            }
            self.body = body

    def decompress(self) -> None:
        """Some clients hand over a body that they have decoded, with the header still on it."""
        if encodings := self.header("content-encoding").lower():
            body = self.body
            for encoding in reversed(encodings.replace(",", " ").split()):
                body = decompressed(body, encoding)
            self.headers = {
                name: [str(len(body))] if body and name.lower() == "content-length" else values
                for name, values in self.headers.items()
                if name.lower() != "content-encoding"
            }
            self.body = body


@dataclass
class Request(Message):
    method: str
    uri: str


@dataclass
class Response(Message):
    status: int
    reason: str
    #: ``http_version``, and ``url`` where the client followed redirects by itself.
    extra: dict[str, str] = field(default_factory=dict)


Exchange = tuple[Request, Response]


def request_of(method: str, uri: str, headers: Mapping[str, Any] | None, body: object) -> Request:
    request = Request(_headers(headers), _bytes(body), method.upper(), uri)
    request.decompress()
    return request


def response_of(data: Mapping[str, Any]) -> Response:
    """From vcrpy's form, or the one that it once used for httpx."""
    if "status_code" in data:
        status, reason, body = data["status_code"], "", data["content"]
    else:
        status, reason, body = (
            data["status"]["code"],
            data["status"].get("message"),
            data["body"].get("string"),
        )
    extra = {key: data[key] for key in ("http_version", "url") if isinstance(data.get(key), str)}
    response = Response(_headers(data["headers"]), _bytes(body), int(status), str(reason or ""), extra)
    response.decompress()
    return response


def vcr_response(response: Response) -> dict[str, Any]:
    return {
        "status": {"code": response.status, "message": response.reason},
        "headers": {name: list(values) for name, values in response.headers.items()},
        "body": {"string": response.body},
        **response.extra,
    }


def as_text(body: bytes) -> str | None:
    try:
        return body.decode()
    except UnicodeDecodeError:
        return None


def decompressed(body: bytes, encoding: str) -> bytes:
    """``body`` itself if it is not so encoded."""
    if encoding in ("gzip", "x-gzip", "deflate"):
        for window in (zlib.MAX_WBITS | 32, -zlib.MAX_WBITS):  # With either header, then with none.
            try:
                inflater = zlib.decompressobj(window)
                plain = inflater.decompress(body, MOST_BYTES + 1)
            except zlib.error:
                continue
            _within_limit(plain)
            if inflater.eof and not inflater.unused_data:
                return plain
    elif encoding in _DECODERS and as_text(body) is None:
        for module in _installed(_DECODERS[encoding]):
            try:
                if encoding == "br":
                    plain = _from_brotli(module.Decompressor(), body)
                else:
                    plain = module.open(io.BytesIO(body)).read(MOST_BYTES + 1)
            except Exception:  # Each library has its own.
                return body
            return _within_limit(plain)
        raise CassetteError(
            f"a body is encoded with {encoding}: install {_DECODERS[encoding][-1]} to read it"
        )
    return body


def _within_limit(plain: bytes) -> bytes:
    if len(plain) > MOST_BYTES:
        raise CassetteError(f"a body is over {MOST_BYTES >> 20} MiB once decompressed")
    return plain


def _from_brotli(decoder: Any, body: bytes) -> bytes:
    """In small pieces, as a few bytes can stand for megabytes."""
    plain = bytearray()
    for start in range(0, len(body), 64):
        plain += decoder.process(body[start : start + 64])
        if len(plain) > MOST_BYTES:
            return bytes(plain)
    return bytes(plain) if decoder.is_finished() else body


def _installed(names: tuple[str, ...]) -> Iterator[Any]:
    for name in names:
        try:
            yield importlib.import_module(name)
        except ImportError:
            continue


def _headers(headers: Mapping[str, Any] | None) -> Headers:
    def text(value: object) -> str:
        return value.decode("latin-1") if isinstance(value, bytes) else str(value)

    return {
        text(name): [text(each) for each in (value if isinstance(value, (list, tuple)) else [value])]
        for name, value in (headers or {}).items()
    }


def _bytes(body: Any) -> bytes:
    if body is None:
        return b""
    if isinstance(body, str):
        return body.encode(errors="surrogateescape")
    if isinstance(body, (bytes, bytearray, memoryview)):
        return bytes(body)
    if hasattr(body, "read"):
        return _bytes(body.read())
    if isinstance(body, Iterator):
        return b"".join(map(_bytes, body))
    # aiohttp's requests come before they are encoded.
    return json.dumps(body, default=_plain).encode()


def _plain(value: Any) -> object:
    if isinstance(value, bytes):
        return value.decode("latin-1")
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "_fields"):  # aiohttp.FormData
        return {options["name"]: content for options, _, content in value._fields}
    # A default repr holds an address, which would never match.
    return type(value).__name__ if hasattr(value, "read") or " at 0x" in str(value) else str(value)
