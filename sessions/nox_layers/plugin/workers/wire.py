"""Messages over the pipes of a forked worker. Both ends are one program, so ``marshal`` will do."""

from __future__ import annotations

import os
from marshal import dumps, loads
from os import read, write  # Bound now, because tests patch ``os``.
from typing import Any

_PLAIN = {bytes, int, float, bool, type(None)}


class Wire:
    def __init__(self, incoming: int, outgoing: int) -> None:
        self.incoming, self.outgoing = incoming, outgoing
        self._buffer = bytearray()

    def send(self, message: Any) -> None:
        """Sending to a process that has ended is no error: ``receive`` tells of that."""
        try:
            body = dumps(message)
        except ValueError:
            body = dumps(plain(message))
        data = len(body).to_bytes(4, "big") + body
        try:
            while data:
                data = data[write(self.outgoing, data) :]
        except BrokenPipeError:
            pass

    def receive(self) -> list[Any] | None:
        """Wait for data, and give the messages that it completes; ``None`` once the other end is closed."""
        data = read(self.incoming, 1 << 16)
        if not data:
            return None
        buffer, messages, start = self._buffer, [], 0
        buffer += data
        while (end := start + 4 + int.from_bytes(buffer[start : start + 4], "big")) <= len(buffer):
            messages.append(loads(buffer[start + 4 : end]))
            start = end
        del buffer[:start]
        return messages

    def close(self) -> None:
        if self.incoming >= 0:
            os.close(self.incoming)
            os.close(self.outgoing)
            self.incoming = self.outgoing = -1


def plain(value: Any) -> Any:
    """``value`` in built-in types. Anything else becomes its text, which is how reports show it."""
    if type(value) in _PLAIN or (type(value) is str and value.isascii()):
        return value
    if isinstance(value, dict):
        return {plain(key): plain(each) for key, each in value.items()}
    for kind in (list, tuple, set, frozenset):
        if isinstance(value, kind):
            return kind(plain(each) for each in value)
    # execnet refuses lone surrogates, such as those of an undecodable file name.
    return str(value).encode(errors="backslashreplace").decode()
