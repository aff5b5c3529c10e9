"""Python trusts cached bytecode whose source has the same size and the same second as before. We do not."""

import contextlib
import os

from nox_layers import tree
from nox_layers.impact.present import Present
from nox_layers.impact.store import Store
from nox_layers.plugin.tracing.places import changed_since


def forget_stale(store: Store, present: Present) -> None:
    sources = store.sources()
    edited = {path for path in sources if store.contents.get(path) != present.hashes[path]}
    folders: dict[str, dict[str, str]] = {}
    for path in sources or tree.list_files(present.root):
        if path.endswith(".py"):
            folder, name = os.path.split(path)
            folders.setdefault(folder, {})[name[:-3]] = path
    for folder, modules in folders.items():
        with contextlib.suppress(OSError), os.scandir(present.root / folder / "__pycache__") as entries:
            for entry in entries:
                if source := modules.get(entry.name.partition(".")[0]):
                    file = os.path.join(present.root, source)
                    with contextlib.suppress(OSError):
                        if source in edited or changed_since(file, entry.stat().st_mtime_ns):
                            os.unlink(entry)
