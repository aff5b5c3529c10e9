"""The inputs that no tracer sees: the virtualenv, the settings, and what other programs read."""

import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from nox_layers.config.model import Layer
from nox_layers.config.paths import relative
from nox_layers.impact.present import SOURCES, WHOLE, Present
from nox_layers.impact.store import Fact
from nox_layers.plugin.tracing.places import TO_FILL

PACKAGES, SETTINGS, ARGUMENTS = "the interpreter or a package", "the layer's settings", "the arguments"

#: The interpreter, the C library or nox's process reads them, out of the tracer's sight.
_VARIABLES = """
    PYTHONPATH PYTHONHASHSEED PYTHONWARNINGS PYTHONOPTIMIZE PYTHONUTF8 PYTHONIOENCODING PYTHONDEVMODE
    PYTHONSAFEPATH PYTHON_GIL TZ LANG LC_ALL LC_CTYPE LD_LIBRARY_PATH LD_PRELOAD
    TEST_POSTGRES_DSN E2E_BASE_URL
""".split()  # noqa: SIM905

#: Our own, by their argparse ``dest``.
HARMLESS_OPTIONS = frozenset(
    {"base", "dry_run", "watch", "workers", "spawn", "shard", "shuffle_seed", "headed"}
)

_MANIFEST = re.compile(
    r"package(-lock)?\.json|.*\.lock|.*-lock\.yaml|pnpm-workspace\.yaml|tsconfig.*\.json|go\.(mod|sum|work)"
    r"|Cargo\.toml|\.npmrc|\.env.*"
)
_UPWARDS = re.compile(rb"(?:\.\./)+[\w@.-][\w@./-]*")
_SCANNED_BYTES = 1_000_000


def shared_facts(layer: Layer, present: Present, service_inputs: list[str] | None) -> list[Fact]:
    """``service_inputs`` are the paths that its services were built from, if they said."""
    facts: list[Fact] = [("setup", "", name, TO_FILL) for name in present.setup]
    facts += [("variable", "", name, TO_FILL) for name in (*_VARIABLES, *layer.needed_variables)]
    if not layer.runs_pytest:
        facts.append(("environment", "", "", TO_FILL))
        if program := shutil.which((layer.keys.command or [""])[0], path=present.env.get("PATH")):
            facts += _facts([os.path.realpath(program)] * os.path.isabs(program), present, "stat")
        return facts + _facts(command_inputs(layer, present), present)
    migrates = service_inputs is None and {"migrate", "schema"} & layer.other_keys.keys()
    # A build, an image or a server in another language may be made from any of the project's files.
    if layer.keys.build or migrates or set(layer.kinds) - {"postgres", "plain"}:
        facts.append(("tree", ".", SOURCES, TO_FILL))
    return facts + _facts(service_inputs or [], present)


def _facts(paths: Iterable[str], present: Present, kind: str = "file") -> list[Fact]:
    facts: list[Fact] = []
    for path in paths:
        full = Path(os.path.normpath(present.root / path))
        name = (full.relative_to(present.root) if full.is_relative_to(present.root) else full).as_posix()
        if full.is_dir():
            facts.append(("tree", name, WHOLE, TO_FILL))
        else:
            facts.append((kind, name, "", TO_FILL) if os.path.exists(full) else ("stat", name, "", ""))
    return facts


def command_inputs(layer: Layer, present: Present) -> list[str]:
    """Its folder and ``paths``, the manifests above it, and what its command or its files point at."""
    root, keys = present.root, layer.keys
    words = [*(keys.command or []), *keys.args, *(word for step in keys.build for word in step)]
    named = [
        Path(os.path.normpath(layer.folder / word)) for word in [*keys.paths, *words] if "\0" not in word
    ]
    inputs = [layer.folder, *(path for path in named if path.is_relative_to(root) and os.path.exists(path))]
    for folder in layer.folder.parents:
        if folder.is_relative_to(root):
            inputs += [folder / name for name in sorted(os.listdir(folder)) if _MANIFEST.fullmatch(name)]
    found: list[Path] = []
    for path in inputs:
        if not any(map(path.is_relative_to, found)):
            found.append(path)
            if root not in found:
                inputs += _pointed_at(path, present)
    return [relative(path, root) for path in found]


def _pointed_at(path: Path, present: Present) -> list[Path]:
    """What ``../shared/x`` names in these files, as in an import, a tsconfig or a Cargo.toml."""
    root, found = present.root, set[Path]()
    scope = relative(path, root)
    for file in [root / name for name in present.files(scope, WHOLE)] if path.is_dir() else [path]:
        if file.suffix in (".md", ".rst") or not os.access(file, os.R_OK):
            continue
        with file.open("rb") as stream:
            mentions = set(_UPWARDS.findall(stream.read(_SCANNED_BYTES)))
        for mention in mentions:
            target = Path(os.path.normpath(file.parent / os.fsdecode(mention)))
            if target.is_relative_to(root) and not target.is_relative_to(path):
                # An import leaves out the suffix, and brings the file's neighbours with it.
                if target.is_dir() or (target.parent == root and target.exists()):
                    found.add(target)
                elif target.parent == root:
                    found.update(root.glob(f"{target.name}.*"))
                elif target.parent.is_dir():
                    found.add(target.parent)
    return sorted(found)
