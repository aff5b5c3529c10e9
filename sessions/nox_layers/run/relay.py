"""Carries a process's output to our own streams and to a log, without its secrets."""

import codecs
import contextlib
import os
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from nox_layers.evidence.secrets import Scrubber
from nox_layers.system.streams import channel, may_read, write_all

#: A read this large may have stopped in the middle of what was written.
_FULL_READ = 1024
_MOST_HELD = 16_384
#: A process that has left its group can write for ever.
_READS_AFTER_THE_END = 256


@contextlib.contextmanager
def relayed(log: Path, scrubber: Scrubber) -> Iterator[dict[str, int]]:
    """Descriptors for a child's ``stdout`` and ``stderr``. Each is a terminal if ours is."""
    sys.stdout.flush()
    ended = threading.Event()
    with contextlib.ExitStack() as stack:
        file = stack.enter_context(log.open("ab", buffering=0))
        writers = []
        # One channel keeps the order of two streams that go to one place.
        for target in (1,) if os.path.sameopenfile(1, 2) else (1, 2):
            reader, writer = channel(target)
            pump = threading.Thread(
                target=_pump, args=(reader, target, file.write, scrubber, ended), daemon=True
            )
            pump.start()
            writers.append(writer)
            stack.callback(pump.join)
            stack.callback(os.close, writer)
        stack.callback(ended.set)
        yield {"stdout": writers[0], "stderr": writers[-1]}


def _chunks(reader: int, ended: threading.Event) -> Iterator[bytes]:
    left = _READS_AFTER_THE_END
    while left:
        over = ended.is_set()
        if may_read(reader, 0 if over else 0.1):
            try:
                chunk = os.read(reader, 65_536)
            except OSError:  # How a terminal ends.
                return
            if not chunk:
                return
            yield chunk
            left -= over
            if len(chunk) < 64:
                ended.wait(0.02)  # Waking for each of pytest's dots would take time from the tests.
        elif over:
            return


def _pump(
    reader: int, target: int, log: Callable[[bytes], object], scrubber: Scrubber, ended: threading.Event
) -> None:
    def send(text: str) -> None:
        data = scrubber(text).encode("utf-8", "surrogateescape")
        # A full disk or a closed pipe must not leave the child blocked.
        with contextlib.suppress(OSError):
            log(data)
        with contextlib.suppress(OSError):
            write_all(target, data)

    decoder, held = codecs.getincrementaldecoder("utf-8")("surrogateescape"), ""
    try:
        for chunk in _chunks(reader, ended):
            text = held + decoder.decode(chunk)
            ready = _ready(text, scrubber, more_follows=len(chunk) >= _FULL_READ)
            send(text[:ready])
            held = text[ready:]
        send(held + decoder.decode(b"", final=True))
    finally:
        os.close(reader)


def _ready(text: str, scrubber: Scrubber, more_follows: bool) -> int:
    """How much of ``text`` can go now. The rest may be the start of a secret; a prompt never waits."""
    key = text.rfind("-----BEGIN ")
    if key >= 0 and "PRIVATE KEY" in text[key:] and "-----END" not in text[key:] and len(text) - key < 8000:
        return key
    line = text.rfind("\n") + 1
    if not (scrubber.may_continue(text) or (more_follows and not text.endswith("(Pdb) "))):
        return len(text)
    # A secret that the cut would split waits whole.
    cut = max(line, len(text) - _MOST_HELD)
    return (
        min([cut, *(start for start, end, _ in scrubber.spans(text) if start < cut < end)])
        if cut > line
        else cut
    )
