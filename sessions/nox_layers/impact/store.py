"""What one job's tests used when they last passed.

It is a graph of facts. A fact is an input with the digest that it had, and links to the facts that come with
it, as a function does with its module. A test's trace lists facts, and holds while all that they reach hold.
"""

import zlib
from array import array
from collections.abc import Iterable
from pathlib import Path

import msgspec

from nox_layers.plugin.tracing import FORMAT_VERSION
from nox_layers.system.files import write_atomically

#: Its name in a job's cache.
FILE = "traces"
_MARK = b"nox-layers traces "

#: A kind, a path, a name and a digest.
Fact = tuple[str, str, str, str]
#: The numbers of facts, packed.
Numbers = bytes

#: In place of a trace: why a test has none.
NOT_RUN, FAILED, ALWAYS, LAYER_FAILED, ALL_SKIPPED = range(5)
NO_TRACE = (
    "it has not run yet",
    "it failed last time",
    "it is marked always_run",
    "the layer failed when it last ran",
    "every test was skipped last time",
)


class File(msgspec.Struct, array_like=True, gc=False):
    #: The fact that stands for what collecting it used.
    fact: int
    #: ``tests`` has every test of the layer in this file.
    is_complete: bool
    #: By name: a trace, or the reason why there is none.
    tests: dict[str, Numbers | int]

    def traced(self) -> memoryview:
        """The facts in its tests' traces."""
        return unpack(b"".join([trace for trace in self.tests.values() if type(trace) is bytes]))


class Store(msgspec.Struct):
    #: ``None`` is a free place, so that no number has to change.
    facts: list[Fact | None] = []
    links: list[Numbers] = []
    files: dict[str, File] = {}
    #: What decides which files pytest finds; ``None`` until it has looked everywhere.
    walk: Numbers | None = None
    #: For Python files: a content hash at which every fact about the file holds.
    contents: dict[str, str] = {}

    def reach(self, numbers: Iterable[int]) -> set[int]:
        """These facts, and all that come with them."""
        found, new = set[int](), set(numbers)
        while new:
            found |= new
            new = set(unpack(b"".join(map(self.links.__getitem__, new)))) - found
        return found

    def sources(self) -> set[str]:
        """The Python files that have run."""
        return {fact[1] for fact in self.facts if fact and fact[0] in ("module", "effects")}

    def drop_unused(self) -> None:
        used = {file.fact for file in self.files.values()} | set(unpack(self.walk or b""))
        for file in self.files.values():
            used.update(file.traced())
        for number in set(range(len(self.facts))) - self.reach(used):
            self.facts[number], self.links[number] = None, b""


def pack(numbers: Iterable[int]) -> Numbers:
    return array("I", sorted(set(numbers))).tobytes()


def unpack(numbers: Numbers) -> memoryview:
    return memoryview(numbers).cast("I")


def load(path: Path) -> tuple[Store, str | None]:
    """The store, or an empty one and the reason."""
    try:
        header, _, body = path.read_bytes().partition(b"\n")
        if header.startswith(_MARK) and header != _header():
            return Store(), "the stored traces are from another version of nox-layers"
        if header == _header():
            return msgspec.msgpack.decode(zlib.decompress(body), type=Store), None
    except FileNotFoundError:
        return Store(), None
    except (OSError, zlib.error, msgspec.DecodeError):
        pass
    return Store(), "the stored traces are damaged"


def save(path: Path, store: Store) -> None:
    """Raises ``UnicodeEncodeError`` for a file name that is not valid text."""
    write_atomically(path, _header() + b"\n" + zlib.compress(msgspec.msgpack.encode(store), 1))


def _header() -> bytes:
    return _MARK + str(FORMAT_VERSION).encode()
