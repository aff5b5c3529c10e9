"""A program's output, read one test at a time."""

from __future__ import annotations

import threading
from pathlib import Path

#: The most that is kept of one test's part: its end.
KEPT = 1 << 20
_LARGEST = 16 * KEPT


class Log:
    """A file that a program appends to, so it never waits for a reader. A flood is cut back as it comes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        self._mark, self._carried, self._is_cut = 0, b"", False
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._trimmer = threading.Thread(target=self._trim, name="nox-layers-log", daemon=True)
        self._trimmer.start()

    def mark(self) -> None:
        """Begin a new part."""
        with self._lock:
            self._mark, self._carried, self._is_cut = self.path.stat().st_size, b"", False

    def read(self) -> str:
        """What was written since the mark."""
        with self._lock:
            text = self._part().decode(errors="replace")
            return f"[earlier output was dropped]\n{text}" if self._is_cut else text

    def close(self) -> None:
        self._closed.set()
        self._trimmer.join()

    def _part(self) -> bytes:
        with self.path.open("rb") as file:
            size = file.seek(0, 2)
            self._is_cut |= len(self._carried) + size - self._mark > KEPT
            file.seek(max(self._mark, size - KEPT))
            return (self._carried + file.read(KEPT))[-KEPT:]

    def _trim(self) -> None:
        while not self._closed.wait(0.1):
            if self.path.stat().st_size > _LARGEST:
                with self._lock:
                    self._mark, self._carried = 0, self._part()
                    self.path.write_bytes(b"")
