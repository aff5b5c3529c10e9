"""The innermost step: starts the job's process, waits for it, and makes the record."""

import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

from nox_layers.config.model import Layer
from nox_layers.config.suite import pytest_settings, settings_below
from nox_layers.durations import format_duration, parse_duration
from nox_layers.evidence.records import Record
from nox_layers.evidence.results import describe_exit, judge, read_findings, read_results
from nox_layers.evidence.scrubbing import OUTPUT
from nox_layers.evidence.secrets import Scrubber
from nox_layers.plan.claims import claims_for
from nox_layers.protocol import Settings, fill
from nox_layers.run.relay import relayed
from nox_layers.steps.launch import Launch
from nox_layers.system.processes import Child
from nox_layers.system.streams import HAS_PSEUDO_TERMINALS
from nox_layers.terminal import say

#: pytest's options that ask for a listing and no run.
_ONLY_LISTS = re.compile(
    "--(co|collect-?only|fixtures.*|funcargs|markers|setup-(only|plan)|version|cache-show)"
)
#: For fixtures to be torn down after Ctrl-C. Under -j, nox kills us after two seconds.
_GRACE, _GRACE_IN_PARALLEL = 10, 1


class Interrupted(KeyboardInterrupt):
    """Carries what the job had reported by then."""

    def __init__(self, record: Record) -> None:
        self.record = record


def execute(launch: Launch) -> Record:
    launch.folder.mkdir(parents=True, exist_ok=True)
    if launch.command:
        command = shown = [*(fill(word, launch.placeholders) for word in launch.command), *launch.args]
    else:
        command, shown = _pytest_command(launch)
    launch.commands.append(shown)
    env = launch.process_env()
    scrubber = launch.scrubber = Scrubber.of(launch.project, env, launch.layer)
    say(scrubber(f"{launch.job.name}: {shlex.join(shown)}"))
    if not HAS_PSEUDO_TERMINALS and sys.stdout.isatty() and not env.get("NO_COLOR"):
        env.setdefault("PY_COLORS", "1")
    with relayed(launch.folder / OUTPUT, scrubber) as streams:
        code, stopped = _wait(launch, command, env, streams)

    if launch.command:
        record = launch.record("passed" if code == 0 else "failed" if code > 0 else "incomplete")
        record.reason = f"`{shlex.join(launch.command)}` {describe_exit(code)}" if code else None
    else:
        record = judge(launch.job.name, read_results(launch.folder), code)
        if code == 0 and not record.counts.passed and any(map(_ONLY_LISTS.fullmatch, launch.request.args)):
            record = launch.record("empty", "pytest was asked for a listing, so no test ran")
            record.optional = True
    record.findings += read_findings(launch.folder)
    record.folder = str(launch.folder)
    if stopped:
        record.status, record.reason, record.remedy = "incomplete", stopped, None
        if stopped == "interrupted":
            raise Interrupted(record)
        record.remedy = "find what hangs, or raise the layer's timeout"
    return record


def _pytest_command(launch: Launch) -> tuple[list[str], list[str]]:
    """The command, and its form for people."""
    layer, file = launch.layer, launch.folder / "settings.json"
    Settings(
        layer=layer.name,
        root=str(launch.project.root),
        folder=str(launch.folder),
        claims=claims_for(launch.project, layer),
        plugins=launch.plugins,
        env={name: text for name, text in launch.layer_env.items() if "{" in text},
        placeholders=launch.placeholders,
    ).write(file)
    args = launch.args
    if settings := _settings_below(layer):
        args = ["-c", os.path.relpath(settings[0], layer.folder), *args]
    return [launch.virtualenv.python, "-m", "nox_layers.plugin", str(file), *args], ["pytest", *args]


def _settings_below(layer: Layer) -> tuple[Path, object] | None:
    """Those that ``pytest FOLDER`` would find, and pytest without arguments would not."""
    keys = layer.keys
    is_one_folder = len(keys.paths) == 1 and not (keys.marker or layer.catch_all) and keys.paths != ["."]
    if is_one_folder and (own := pytest_settings(layer.folder / keys.paths[0])):
        return own
    return None if pytest_settings(layer.folder) else settings_below(layer.folder)


def _wait(
    launch: Launch, command: list[str], env: dict[str, str], streams: dict[str, Any]
) -> tuple[int, str | None]:
    """The exit status, and why we stopped the process if we did."""
    timeout = parse_duration(launch.layer.keys.timeout) if launch.layer.keys.timeout else None
    # A command that sees a terminal may go into watch mode, and never end.
    stdin = subprocess.DEVNULL if launch.command else None
    stopped = None
    with Child(command, env=env, cwd=launch.layer.folder, stdin=stdin, **streams) as child:
        try:
            if child.wait(timeout) is None and timeout:
                stopped = f"timed out after {format_duration(timeout)}"
        except KeyboardInterrupt:
            stopped = "interrupted"
        if stopped:
            child.send(signal.SIGINT)
            child.wait(
                _GRACE if launch.flags.parallel == 1 and stopped == "interrupted" else _GRACE_IN_PARALLEL
            )
    return child.process.returncode, stopped
