"""The engine of the build step."""

import re
import shlex
from pathlib import Path

from nox_layers.durations import parse_duration
from nox_layers.protocol import fill
from nox_layers.services.lifecycle import Service
from nox_layers.steps.launch import Launch
from nox_layers.system.files import locked
from nox_layers.terminal import progress, say
from nox_layers.tree import digest, hash_files, list_files, read_cache, write_cache

_INSTALLER = re.compile(r"(npm (ci|install|i)|(pnpm|yarn|bun) (install|i)|yarn)( -\S+)*")
_INSTALLER_INPUTS = re.compile(
    r"(^|/)(package\.json|[\w-]*lock(\.json|\.yaml|b)?|\w+\.lock|\.npmrc|pnpm-workspace\.yaml)$"
)
_PLACEHOLDER = re.compile(r"(?<!\$)\{[A-Za-z][\w.-]*\}")
#: No build reads these, and they change often.
_NOT_INPUTS = re.compile(r"(^|/)(test_[^/]*\.py|conftest\.py|\.coverage[^/]*)$")
#: Variables that front-end builds bake into their output.
_BAKED_IN = ("VITE_", "NEXT_PUBLIC_", "REACT_APP_", "PUBLIC_", "NODE_ENV")
#: Outputs that are too large to hash, but must be there.
_OUTPUT_FOLDERS = ("node_modules", "target")


def build(launch: Launch) -> None:
    steps = launch.layer.keys.build
    cache = launch.project.output / "cache" / "builds" / digest([launch.layer.folder, steps])
    stamp = cache / "stamp.json"
    with locked(cache / "lock", on_wait=lambda: say("waiting for another run's build")):
        known, before = read_cache(stamp), _snapshot(launch, cache)
        stale = [
            index
            for index, step in enumerate(steps)
            # Any other run of cargo may replace what is in target/, which is too large to hash.
            if step[0] == "cargo" or known.get(str(index)) != _key(launch, step, before)
        ]
        if not stale:
            return
        stamp.unlink(missing_ok=True)
        for index in range(stale[0], len(steps)):
            _run(launch, steps[index], launch.folder / f"build-{index + 1}.log")
        after = _snapshot(launch, cache)
        # A file that changed meanwhile, and that no build made, may be an edit which this build missed.
        listed = known.get("outputs")
        outputs = {
            name for name in after if name not in before or (isinstance(listed, list) and name in listed)
        }
        state = {name: value if name in outputs else before[name] for name, value in after.items()}
        keys = {str(index): _key(launch, step, state) for index, step in enumerate(steps)}
        write_cache(stamp, {**keys, "outputs": sorted(outputs)})


def _snapshot(launch: Launch, cache: Path) -> dict[str, str | None]:
    root = launch.project.root
    return hash_files(
        root, (name for name in list_files(root) if not _NOT_INPUTS.search(name)), cache / "hashes.json"
    )


def _key(launch: Launch, command: list[str], files: dict[str, str | None]) -> str:
    folder = launch.layer.folder
    if _INSTALLER.fullmatch(" ".join(command)):
        files = {name: value for name, value in files.items() if _INSTALLER_INPUTS.search(name)}
    variables = {name: value for name, value in launch.env.items() if name.startswith(_BAKED_IN)}
    present = [(folder / name).exists() for name in _OUTPUT_FOLDERS]
    return digest([files, variables, launch.layer_env, present])


def _run(launch: Launch, command: list[str], log: Path) -> None:
    shown, timeout = shlex.join(command), launch.layer.keys.timeout
    launch.commands.append(command)
    # No service has started. Empty and not unset, or a .env file would supply a development server.
    unfilled = (
        name
        for name, text in launch.layer_env.items()
        if _PLACEHOLDER.search(fill(text, launch.placeholders))
    )
    env = launch.process_env() | dict.fromkeys(unfilled, "")
    name, limit = f"the build step `{shown}`", parse_duration(timeout) if timeout else None
    with progress(f"building: {shown}"):
        step = Service(name, command, env=env, cwd=launch.layer.folder, log=log, keeps_daemons=True)
        step.finish(limit, "raise the layer's timeout")
