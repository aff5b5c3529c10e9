"""Puts a cassette between HTTP clients and the network, through vcrpy's patches."""

from __future__ import annotations

import importlib.util
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import vcr.cassette
import vcr.patch

from nox_layers.fakes.cassettes.cassette import Cassette
from nox_layers.fakes.cassettes.messages import request_of, response_of, vcr_response

_HAS_CURL = importlib.util.find_spec("curl_cffi") is not None
_resetting = threading.RLock()


def intercepting(cassette: Cassette) -> AbstractContextManager[object]:
    patches = list(_in_process_transports())
    if not hasattr(vcr.patch, "reset_connections"):
        patches.append((vcr.patch, "force_reset", _reset_modules_only))
    if _HAS_CURL:
        from nox_layers.fakes.cassettes import curl

        patches += curl.patches(cassette)
    manager: AbstractContextManager[object] = _Adapter.use(path=cassette, custom_patches=patches)
    return manager


@contextmanager
def _reset_modules_only() -> Iterator[None]:
    """The vcrpy that Python 3.10 gets lifts every patch to make a connection, so other threads slip past.

    Only the names in modules need lifting. Clients use the patches on classes.
    """
    with _resetting, ExitStack() as stack:
        for patcher in vcr.patch.reset_patchers():
            if not isinstance(patcher.getter(), type):
                stack.enter_context(patcher)
        yield


def _in_process_transports() -> Iterator[tuple[object, str, object]]:
    """Undo vcrpy's patches on the transports that call the app under test, which must really run."""
    for client in filter(None, map(sys.modules.get, ("httpx", "httpx2"))):
        for transport in (client.WSGITransport, client.ASGITransport, client.MockTransport):
            for method in vars(transport).keys() & {"handle_request", "handle_async_request"}:
                yield transport, method, vars(transport)[method]


class _Adapter(vcr.cassette.Cassette):  # type: ignore[misc]
    """What vcrpy's stubs ask of a cassette. Its own search compares each request with every recorded one."""

    def __init__(self, path: Cassette, custom_patches: list[Any]) -> None:
        super().__init__(path.path.name, custom_patches=custom_patches)
        self._cassette = path

    def _load(self) -> None:
        pass

    def _save(self, force: bool = False) -> None:
        pass

    @property
    def write_protected(self) -> bool:
        return not self._cassette.recording

    def _handles(self, request: Any) -> bool:
        return "upgrade" not in request.headers and self._cassette.handles(request.uri)

    def filter_request(self, request: Any) -> Any:
        return request if self._handles(request) else None

    def can_play_response_for(self, request: Any) -> bool:
        handled = self._handles(request)
        if handled and self._cassette.recording:
            self._cassette.on_record(request.uri)
        return handled and not self._cassette.recording

    def play_response(self, request: Any) -> dict[str, Any]:
        asked = request_of(request.method, request.uri, request.headers, request.body)
        return vcr_response(self._cassette.play(asked))

    def find_requests_with_most_matches(self, request: Any) -> list[tuple[Any, list[str], list[str]]]:
        """Asked for the next hop of a redirect that aiohttp followed. Its method is a guess."""
        request.method = self._cassette.method_for(request.uri) or request.method
        return [(request, [], [])]

    def append(self, request: Any, response: dict[str, Any]) -> None:
        if self._handles(request):
            asked = request_of(request.method, request.uri, request.headers, request.body)
            self._cassette.record(asked, response_of(response))

    _append_filtered_request = append
