"""What the steps build up, and the job's process is started from."""

from __future__ import annotations

import copy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nox_layers.config.model import Layer, Project
from nox_layers.evidence.records import Finding, Record, Status
from nox_layers.plan.model import Job, Request, file_name

if TYPE_CHECKING:
    from nox_layers.environments.virtualenv import Virtualenv
    from nox_layers.evidence.secrets import Scrubber


@dataclass(frozen=True)
class NoxFlags:
    """The flags of nox itself that bear on us."""

    envdir: Path
    no_venv: bool = False
    no_install: bool = False
    install_only: bool = False
    recreate: bool = False
    stop_on_first_error: bool = False
    download_python: bool = True
    #: How many sessions share this machine under ``nox -j``.
    parallel: int = 1


@dataclass
class Launch:
    project: Project
    request: Request
    job: Job
    flags: NoxFlags
    #: For this job's results and evidence, inside the run's folder.
    folder: Path
    #: Not yet installed until the virtualenv step has run.
    virtualenv: Virtualenv
    #: The process's variables, less the layer's own ``env``, which is filled in and added last.
    env: dict[str, str]
    #: For pytest or the command.
    args: list[str]
    #: Every name that ``nox -s`` takes in this project.
    session_names: list[str]
    #: What a command or check layer runs; ``None`` means pytest.
    command: list[str] | None = None
    #: Modules under ``nox_layers.plugin`` to load in pytest, each with its own JSON options.
    plugins: dict[str, dict[str, Any]] = field(default_factory=dict)
    #: Modules whose ``start()`` runs first in every Python process. Pass them options through ``env``.
    startup: list[str] = field(default_factory=list)
    #: ``{name}`` in the layer's ``env`` and ``command``. Workers add their own; see ``plugin.process``.
    placeholders: dict[str, str] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    commands: list[list[str]] = field(default_factory=list)
    #: For the secrets in the process's variables, once it has started.
    scrubber: Scrubber | None = None

    @property
    def layer(self) -> Layer:
        return self.job.layer

    @property
    def cache(self) -> Path:
        """A folder that outlives the run, for this job alone. Anything in it may be discarded."""
        return self.project.output / "cache" / "jobs" / file_name(self.job.name)

    @property
    def layer_env(self) -> dict[str, str]:
        """The variables that the layer sets, with their placeholders still in."""
        keys = self.layer.keys
        return keys.env | (keys.matrix[self.job.entry].env if self.job.entry else {})

    def process_env(self) -> dict[str, str]:
        """Every variable for a process of this layer."""
        from nox_layers.environments.startup import startup_variables
        from nox_layers.protocol import fill

        env = self.env | {name: fill(value, self.placeholders) for name, value in self.layer_env.items()}
        return env | startup_variables(self.startup, env)

    def allow(self, *addresses: str) -> None:
        """Let the layer reach a host, ``host:port``, URL or socket, whatever ``allow-hosts`` says."""
        from nox_layers.plugin.isolation import allow

        allow(self.env, *addresses)

    def steer_workers(self, **wishes: int | str) -> None:
        """Set a ``count``, an upper ``limit``, the ``memory`` of each, or a reason to ``spawn``."""
        self.plugins.setdefault("nox_layers.plugin.workers", {}).update(wishes)

    def again(self, name: str) -> Launch:
        """A copy for one more process of the same job, with a folder of its own."""
        mutable = {
            key: copy.deepcopy(getattr(self, key)) for key in ("env", "args", "plugins", "placeholders")
        }
        return replace(self, folder=self.folder / name, **mutable)

    def record(self, status: Status, reason: str | None = None, remedy: str | None = None) -> Record:
        """A record for a job that a step settles without running it."""
        return Record(name=self.job.name, status=status, reason=reason, remedy=remedy)
