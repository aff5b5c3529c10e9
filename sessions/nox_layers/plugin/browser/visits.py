"""What the browser did during one test. It is kept only if the test fails."""

from __future__ import annotations

import contextlib
import shutil
import sys
import tempfile
import threading
import time
import zipfile
from collections import deque
from pathlib import Path
from typing import Any

from playwright.sync_api import ConsoleMessage, Error

from nox_layers.plugin import failures, process
from nox_layers.plugin.browser import sockets, video
from nox_layers.plugin.browser.apis import done, wait
from nox_layers.services.browser import viewer_command

current: Visit | None = None
#: The contexts that are open, of either API. Some outlive a test.
open_contexts: list[Any] = []
#: The ``tracing`` of those that we trace.
traced: set[Any] = set()


class Visit:
    def __init__(self, test: str, options: dict[str, Any]) -> None:
        self.test, self._options = test, options
        self.sockets = sockets.WebSockets(sockets.Rules(**options["websocket"]))
        self.console: deque[str] = deque(maxlen=2000)
        self.page_errors: dict[str, None] = {}
        self.thread = threading.current_thread()
        self.failed = False
        self.in_body = False
        self._files: list[tuple[str, Path]] = []
        self._folder: Path | None = None
        self._pictured: list[Any] = []
        for context in [context for context in open_contexts if context._loop.is_closed()]:
            _forget(context)
        self._saw_browser = bool(open_contexts)
        for context in list(open_contexts):
            for page in context.pages:
                self.sockets.watch(page)
            if context.tracing in traced:
                with contextlib.suppress(Error):
                    wait(context, done(context.tracing.start_chunk(title=test)))

    async def opened(self, context: Any) -> None:
        self._saw_browser = True
        open_contexts.append(context)
        context.on("close", _forget)
        context.on("console", _on_console)
        context.on("page", _on_page)
        for page in context.pages:
            _on_page(page)
        await done(context.add_init_script(sockets.SCRIPT))
        await done(context.tracing.start(title=self.test, screenshots=True, snapshots=True, sources=True))
        traced.add(context.tracing)

    async def closing(self, context: Any) -> None:
        if context not in open_contexts:
            return
        is_traced = context.tracing in traced
        if self._may_fail():
            await self._photograph(context.pages)
            await self._save_trace(context)
        _forget(context)
        if is_traced:  # Or the driver would go on noting every later call for it.
            with contextlib.suppress(Error):
                await done(context.tracing.stop())
        for page in context.pages:
            self.sockets.left(page, everything=True)

    async def closing_page(self, page: Any) -> None:
        # A test's own `finally` can close its page before we hear of the failure.
        if self.failed or sys.exc_info()[1]:
            await self._photograph([page])

    def adopt_trace(self, path: Path | str) -> None:
        """A trace that the project recorded itself stands in for ours."""
        if self._may_fail():
            shutil.copyfile(path, self._file("trace", "zip"))

    def fail(self) -> None:
        """Take the screenshots at once, before a fixture's clean-up can change the page."""
        self.failed = True
        for context in list(open_contexts):
            wait(context, self._photograph(context.pages))

    def finish(self) -> None:
        self.sockets.forget()
        for error in self.page_errors:
            process.finding("page-error", error)
        if self.failed and self._saw_browser:
            for context in list(open_contexts):
                wait(context, self._save_trace(context))
            failures.keep_text(self.test, "console", "The browser's console", "\n".join(self.console))
            for kind, file in self._files:
                if file.exists():
                    self._keep(kind, file)
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)

    def _may_fail(self) -> bool:
        """Whether what closes now could explain a failure. What a fixture closes in peace does not."""
        return self.failed or self.in_body or sys.exc_info()[1] is not None

    async def _save_trace(self, context: Any) -> None:
        if context.tracing in traced:
            with contextlib.suppress(Error):
                await done(context.tracing.stop_chunk(path=self._file("trace", "zip")))

    async def _photograph(self, pages: list[Any]) -> None:
        for page in pages:
            if page not in self._pictured:
                self._pictured.append(page)
                await _screenshot(page, self._file("screenshot", "png"))

    def _file(self, kind: str, suffix: str) -> Path:
        self._folder = self._folder or Path(tempfile.mkdtemp(prefix="nox-layers-visit-"))
        self._files.append((kind, self._folder / f"{len(self._files)}.{suffix}"))
        return self._files[-1][1]

    def _keep(self, kind: str, file: Path) -> None:
        path = Path(shutil.move(file, failures.evidence_path(self.test, f"{kind}{file.suffix}")))
        if kind == "screenshot":
            failures.announce(kind, "The page when the test failed", path)
            return
        assert process.settings
        own_browser = self._options["browser"] == "chromium" and not self._options["executable"]
        command = viewer_command(sys.executable, path, Path(process.settings.root), own_browser=own_browser)
        failures.announce(kind, command, path, quiet=False)
        if not self._options["ffmpeg"]:
            process.finding("video", "No video was made: install ffmpeg", quiet=True)
            return
        with zipfile.ZipFile(path) as trace:
            for frames in video.frames_by_page(trace):
                film = failures.evidence_path(self.test, "video.webm")
                if problem := video.encode(self._options["ffmpeg"], trace, frames, film):
                    process.finding("video", f"No video was made: {problem}")
                else:
                    failures.announce("video", "The page through the test", film)


async def _screenshot(page: Any, path: Path) -> None:
    # Chromium refuses until a page that has just navigated is first drawn.
    deadline = time.monotonic() + 5
    while not page.is_closed() and time.monotonic() < deadline:
        try:
            await done(page.screenshot(path=path, timeout=5000, scale="css"))
            return
        except Error as error:
            if "Unable to capture" not in error.message:
                return


def _forget(context: Any) -> None:
    if context in open_contexts:
        open_contexts.remove(context)
    traced.discard(context.tracing)


def note_refusal(text: str) -> None:
    if visit := current:
        visit.console.append(f"network: {text}")


def _on_page(page: Any) -> None:
    page.on("pageerror", _on_error)
    if current:
        current.sockets.watch(page)


def _on_console(message: ConsoleMessage) -> None:
    if current:
        text, place = message.text[:2000], message.location
        if text.startswith(sockets.SIGN):
            current.sockets.closed_abnormally(text.removeprefix(sockets.SIGN))
        where = f"  ({place['url']}:{place['lineNumber'] + 1})" if place.get("url") else ""
        current.console.append(f"{message.type}: {text}{where}")


def _on_error(error: Error) -> None:
    if current:
        headline = f"{error.name or 'Error'}: {error.message}"[:500]
        current.console.append(f"uncaught: {(error.stack or headline)[:2000]}")
        if len(current.page_errors) < 10:
            current.page_errors[headline] = None
