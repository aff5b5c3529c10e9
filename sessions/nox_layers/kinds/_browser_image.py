"""Runs a browser job inside the layer's image, so that it renders as it does in CI."""

from __future__ import annotations

import shutil
import sys
from argparse import ArgumentParser
from dataclasses import dataclass
from pathlib import Path

import msgspec

from nox_layers import system
from nox_layers.config.model import Layer
from nox_layers.errors import UserError
from nox_layers.evidence.records import Finding, Record, Report
from nox_layers.evidence.runs import REPORT
from nox_layers.kinds._browser_projects import BrowserKeys
from nox_layers.kinds.containers import probe_for
from nox_layers.kinds.server import SHARED_VARIABLE, shared_url
from nox_layers.services.browser import viewer_command
from nox_layers.steps.launch import Launch
from nox_layers.terminal import say


@dataclass(frozen=True)
class Runtime:
    #: ``None`` for this machine.
    image: str | None = None
    #: Empty when there was nothing to choose.
    why: str = ""

    @property
    def in_image(self) -> bool:
        return self.image is not None

    def announce(self, launch: Launch) -> None:
        text = f"runs in {self.image}" if self.image else "runs on the host"
        say(f"{launch.job.name} {text}: {self.why}")
        launch.findings.append(Finding("runtime", f"It {text}: {self.why}", quiet=True))


def choose(layer: Layer, asked: str | None, obstacle: str | None) -> Runtime:
    """``asked`` comes from the command line. ``obstacle`` is why this job cannot run in an image."""
    keys = layer.options(BrowserKeys)
    wanted, image = asked or keys.runtime, keys.image
    if wanted == "host":
        return Runtime()
    if not image:
        if wanted == "docker":
            raise UserError(
                "the docker runtime needs an image: set the layer's `image`, or pass --runtime host"
            )
        return Runtime(why="the layer has no image" if asked else "")
    obstacle = obstacle if system.HAS_POSIX_PATHS else "an image cannot mount a Windows path as it is"
    if obstacle:
        if asked == "docker":
            raise UserError(f"cannot use the docker runtime, as {obstacle}: pass --runtime host")
        return Runtime(why=obstacle)
    found = probe_for(layer)
    if wanted == "auto":
        return Runtime(image if found.state == "ready" else None, found.text)
    if not found.available():
        raise found.error()
    return Runtime(image, "the runtime is docker")


def run(launch: Launch, runtime: Runtime) -> Record:
    """Run the same job by the image's own nox, and take over its record and evidence."""
    from nox_layers.services.docker.engine import Engine

    assert runtime.image
    found = probe_for(launch.layer)
    root, command = str(launch.project.root), _command(launch)
    launch.commands.append(command)
    # The run inside has its own output folder, so it neither reads our caches nor replaces our report.
    output = launch.cache / "image"
    output.mkdir(parents=True, exist_ok=True)
    (output / REPORT).unlink(missing_ok=True)
    with Engine(found.host) as engine:
        engine.fetch(runtime.image, launch.job.name)
        container = engine.start(
            runtime.image,
            command,
            env=_variables(launch),
            volumes=[f"{root}:{root}", f"{output}:{launch.project.output}"],
            working_dir=root,
            user="0" if found.is_rootless else system.USER,
            init=True,
            shm_size="1g",
            network_mode="host" if shared_url(launch) else None,
        )
        status = container.follow(_pass_on)
    return _take_record(launch, output, status)


def _command(launch: Launch) -> list[str]:
    settled = ArgumentParser(add_help=False, allow_abbrev=False)
    settled.add_argument("--project")
    settled.add_argument("--runtime")
    _, rest = settled.parse_known_args(sys.argv[sys.argv.index("--") + 1 :] if "--" in sys.argv else [])
    project = ["--project", launch.job.part] if launch.job.part else []
    # The build has run here already.
    ours = ["--runtime", "host", *project, *(["--no-build"] if launch.layer.keys.build else [])]
    return ["nox", "--envdir", ".nox/image", "-s", launch.job.session, "--", *ours, *rest]


def _variables(launch: Launch) -> dict[str, str]:
    names = [*launch.layer.needed_variables, "CI", SHARED_VARIABLE, "NOX_LAYERS_STRICT"]
    return {"HOME": "/tmp"} | {name: launch.env[name] for name in names if name in launch.env}


def _pass_on(output: bytes) -> None:
    sys.stdout.buffer.write(output)
    sys.stdout.flush()


def _take_record(launch: Launch, output: Path, status: int) -> Record:
    try:
        report = msgspec.json.decode((output / REPORT).read_bytes(), type=Report)
        (record,) = (record for record in report.layers if record.name == launch.job.name)
    except (OSError, ValueError, msgspec.DecodeError):
        reason = f"nox in the image exited with status {status} and left no record"
        return launch.record("incomplete", reason, "see that the image has nox and nox-layers on its PATH")
    if record.folder and (inside := output / report.folder / record.folder).exists():
        shutil.copytree(inside, launch.folder, dirs_exist_ok=True)
        shutil.rmtree(inside)
        for finding in record.findings:
            if finding.kind == "trace" and finding.path:  # Its command was for the image's Python.
                trace = launch.folder / finding.path
                finding.text = viewer_command(
                    launch.virtualenv.python, trace, launch.project.root, own_browser=False
                )
    record.folder = None
    launch.commands += record.commands
    return record
