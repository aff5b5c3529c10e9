"""A virtual X display that only our own processes can open."""

from __future__ import annotations

import contextlib
import os
import struct
from collections.abc import Iterator, Mapping
from pathlib import Path

from nox_layers.services.lifecycle import Service
from nox_layers.services.scratch import Scratch


@contextlib.contextmanager
def virtual_display(env: Mapping[str, str], log: Path, screen: str = "1280x800") -> Iterator[dict[str, str]]:
    """Run Xvfb, and give the variables that lead to it."""
    with Scratch("display") as scratch:
        authority, number_file = scratch.path / "authority", scratch.path / "number"
        authority.write_bytes(_cookie())
        with number_file.open("wb") as number:
            # Xvfb picks a free number itself, and writes it once it accepts connections. Without
            # -noreset it would start afresh whenever its last client left, and turn the next away.
            command = ["Xvfb", "-displayfd", str(number.fileno()), "-auth", str(authority), "-noreset"]
            command += ["-nolisten", "tcp", "-screen", "0", f"{screen}x24"]
            server = Service(
                "Xvfb",
                command,
                env=env,
                cwd=scratch.path,
                log=log,
                scratch=scratch,
                pass_fds=[number.fileno()],
            )
        with server:
            server.ready(lambda: number_file.read_text().endswith("\n"), 60)
            yield {"DISPLAY": f":{number_file.read_text().strip()}", "XAUTHORITY": str(authority)}


def _cookie() -> bytes:
    """An Xauthority entry for any host and display number."""
    fields = [b"", b"", b"MIT-MAGIC-COOKIE-1", os.urandom(16)]
    return b"\xff\xff" + b"".join(struct.pack(">H", len(field)) + field for field in fields)
