"""What an editable install compiles into the checkout, where every layer's virtualenv then finds it."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from nox_layers.environments.inputs import Inputs
from nox_layers.tree import digest, hash_files, list_files, read_cache, write_cache

_SOURCE = re.compile(r"\.(c|cc|cpp|cxx|h|hh|hpp|pyx|pxd|pxi|rs|f|f90|cu|i|go|zig|py)$", re.IGNORECASE)
_OUTPUT = (".so", ".pyd")
_STALE = "another build"


class Compiled:
    """Installs of the same sources share a name for their build, until anything else replaces its files."""

    def __init__(self, inputs: Inputs, cache: Path) -> None:
        self._folders, self._cache = [declared.folder for declared in inputs.built], cache / "compiled"
        self._file = self._cache / f"{digest(self._folders)}.json"
        self._sources = digest({name: hash for name, hash in inputs.hashes.items() if _SOURCE.search(name)})

    def build(self) -> object:
        """The name of the build that is in the checkout, if it is of today's sources."""
        known = read_cache(self._file)
        files = known.get("files")
        if not files or not isinstance(files, dict):
            return None
        is_intact = known.get("sources") == self._sources and files == self._hashes(files)
        return known.get("name") if is_intact else _STALE

    def note(self, before: object) -> None:
        """Call after an install, with what ``build`` gave before it."""
        names = (str(folder / name) for folder in self._folders for name in list_files(folder))
        files = self._hashes(name for name in names if name.endswith(_OUTPUT))
        name = os.urandom(8).hex() if before in (None, _STALE) else before
        write_cache(self._file, {"name": name, "sources": self._sources, "files": files})

    def _hashes(self, files: Iterable[str]) -> dict[str, str | None]:
        return hash_files(Path(), files, self._file.with_suffix(".hashes"))
