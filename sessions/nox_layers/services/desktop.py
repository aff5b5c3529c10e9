"""A desktop program under test: its process, its window and what it shows."""

from __future__ import annotations

import contextlib
import io
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from nox_layers import system
from nox_layers.errors import UserError
from nox_layers.services.lifecycle import Service, poll
from nox_layers.services.log import Log

if TYPE_CHECKING:
    from PIL.Image import Image

_DRAWING_TIME = 3


@dataclass
class Program:
    command: Sequence[str]
    cwd: str
    #: Part of its window's title.
    window: str | None
    ready_text: str | None
    timeout: float
    #: Nothing of the user's is on the screen, so all of it may be captured.
    private_screen: bool


class Desktop:
    """The ``desktop`` fixture. Input goes to its window, and positions start at that window's top left."""

    def __init__(self, program: Program, env: Mapping[str, str], log: Path) -> None:
        # A buffered ready text would never arrive.
        self._program, self._env = program, {"PYTHONUNBUFFERED": "1", **env}
        self.output = Log(log)
        self._service: Service | None = None
        self._others: set[str] = set()
        #: The X id of the window in use.
        self.window: str | None = None

    @property
    def running(self) -> bool:
        return self._service is not None and self._service.running

    @property
    def pid(self) -> int:
        return self._started().pid

    @property
    def title(self) -> str:
        return self._xdotool("getwindowname", self._window()).removesuffix("\n")

    def restart(self, *args: str, env: Mapping[str, str] | None = None) -> None:
        """End the program if it runs, start it with more arguments and variables, and wait for it."""
        self.stop()
        program = self._program
        self._others = set(self._windows()) if system.USES_X else set()
        self.output.mark()
        command, variables = [*program.command, *args], {**self._env, **(env or {})}
        self._service = Service(
            "the program", command, env=variables, cwd=program.cwd, log=self.output.path, grace=2
        )
        if program.ready_text:
            self.wait_for_text(program.ready_text, program.timeout)
        if program.window or not program.ready_text:
            self.wait_for_window(program.window or "", program.timeout)
        elif system.USES_X:  # A program that lives in the tray has no window.
            self.window = poll(lambda: self._own_window(""), 1)

    def stop(self) -> None:
        if self._service:
            self._service.stop()
        self._service = self.window = None

    def wait_for_text(self, text: str, timeout: float = 30) -> None:
        """Wait until the program has printed ``text``, during this test."""
        service = self._started()
        # Its last words count too, so look whether it runs before reading.
        if not poll(lambda: not service.running or text in self.log(), timeout) or text not in self.log():
            raise self.crash() or service.error(f"did not print {text!r} in {timeout:g}s")

    def wait_for_window(self, title: str = "", timeout: float = 30) -> None:
        """Wait for a window with ``title`` in its title, and use it from now on."""
        missing = f"no window has {title!r} in its title" if title else "it showed no window"
        self.window = self._started().ready(lambda: self._own_window(title), timeout, missing)

    def wait_for_exit(self, timeout: float = 30) -> int:
        """The exit status of a program that the test told to quit."""
        service = self._started()
        if (status := service.child.wait(timeout)) is None:
            raise service.error(f"still ran after {timeout:g}s")
        self.stop()
        return status

    def click(self, x: int, y: int, button: int = 1) -> None:
        window = self._window()
        move = ["windowraise", window, "mousemove", "--window", window, str(x), str(y)]
        self._xdotool(*move, "click", "--delay", "10", str(button))  # It would sleep for 100 ms.

    def type(self, text: str) -> None:
        self._focus()
        self._xdotool("type", "--", text)

    def press(self, *keys: str) -> None:
        """Keys by their X names: ``press("ctrl+s", "Return")``."""
        self._focus()
        self._xdotool("key", "--", *keys)

    def log(self) -> str:
        """What the program has written during this test, or since it started if that was later."""
        return self.output.read()

    def crash(self) -> UserError | None:
        """What to tell the user, if the program has ended unasked."""
        if self._service and not self._service.running:
            return self._service.error(f"exited with status {self._service.child.process.returncode}")
        return None

    def screenshot(self) -> Image:
        """The window, or without one the screen, as a Pillow image."""
        return self._grab(self._bounds() if self.window else None)

    def evidence(self) -> bytes | None:
        """A PNG taken once drawing has settled, unless it would show the user's own screen."""
        if not (self._program.private_screen or self.window):
            return None
        with contextlib.suppress(UserError, OSError):  # The window may have gone.
            bounds = None if self._program.private_screen else self._bounds()
            deadline, before, image = time.monotonic() + _DRAWING_TIME, None, self._grab(bounds)
            while (image != before or self._is_blank()) and time.monotonic() < deadline:
                time.sleep(0.05)
                before, image = image, self._grab(bounds)
            image.save(png := io.BytesIO(), "PNG", compress_level=1)
            return png.getvalue()
        return None

    def _is_blank(self) -> bool:
        """A window is mapped a moment before anything is drawn in it."""
        with contextlib.suppress(UserError):
            return bool(self.window and self.running and self.screenshot().getcolors(1))
        return False

    def _grab(self, bounds: tuple[int, int, int, int] | None) -> Image:
        from PIL import ImageGrab

        return ImageGrab.grab(bounds, xdisplay=self._env["DISPLAY"] if system.USES_X else None)

    def _bounds(self) -> tuple[int, int, int, int]:
        told = dict(
            line.split("=") for line in self._xdotool("getwindowgeometry", "--shell", self._window()).split()
        )
        x, y, width, height = (int(told[key]) for key in ("X", "Y", "WIDTH", "HEIGHT"))
        return x, y, x + width, y + height

    def _focus(self) -> None:
        """Keys go wherever the focus is, which on the user's own display might be their terminal."""
        self._xdotool("windowfocus", "--sync", self._window())

    def _own_window(self, title: str) -> str | None:
        # Many toolkits do not tell which process owns a window, so ours are those that are new.
        for window in self._windows():
            if window not in self._others:
                # xdotool's own search cannot match a title beyond ASCII.
                name = self._xdotool("getwindowname", window, may_find_nothing=True)
                if name and title.casefold() in name.casefold():
                    return window
        return None

    def _windows(self) -> list[str]:
        return self._xdotool("search", "--onlyvisible", "--name", ".", may_find_nothing=True).split()

    def _xdotool(self, *args: str, may_find_nothing: bool = False) -> str:
        if not system.USES_X:
            raise UserError(
                "windows can be found and driven only on X11: here, use ready-text and the program's log"
            )
        env = self._env | {"LC_ALL": "C.UTF-8"}
        try:
            done = subprocess.run(["xdotool", *args], env=env, capture_output=True, timeout=60)
        except subprocess.TimeoutExpired:
            raise UserError(f"xdotool {args[0]} got no answer from the display {env['DISPLAY']}") from None
        problem = done.stderr.decode(errors="replace").strip()
        if "Can't open display" in problem:
            raise UserError(f"cannot open the display {env['DISPLAY']}: unset DISPLAY to get a virtual one")
        # xdotool skips a key that it does not know, and still succeeds.
        if (done.returncode and not may_find_nothing) or "No such key" in problem:
            raise self.crash() or UserError(f"xdotool {args[0]} failed: {problem}")
        return done.stdout.decode(errors="replace")

    def _window(self) -> str:
        self._started()
        if self.window is None:
            self.wait_for_window()
        return str(self.window)

    def _started(self) -> Service:
        if self._service is None:
            raise UserError("the program has been stopped: call desktop.restart()")
        return self._service
