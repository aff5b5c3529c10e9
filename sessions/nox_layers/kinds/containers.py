"""Layers whose tests start containers."""

from __future__ import annotations

import functools
import os
from typing import TYPE_CHECKING

from nox_layers.config.model import Layer, Project, Table
from nox_layers.kinds import Kind
from nox_layers.plan.model import Gate, Job, Request

if TYPE_CHECKING:
    from nox_layers.evidence.records import Record
    from nox_layers.services.docker.engine import Engine
    from nox_layers.services.docker.probe import Probe
    from nox_layers.steps import Proceed
    from nox_layers.steps.launch import Launch


class ContainerKeys(Table, frozen=True):
    #: Pulled before the tests start, with the user's own registry logins, which tests do not get.
    images: list[str] = []
    #: The image of ``ssh_target``.
    ssh_image: str | None = None


class Containers(Kind):
    name = "containers"
    keys = ContainerKeys

    def gate(self, job: Job, request: Request) -> Gate | None:
        found = probe_for(job.layer)
        return None if found.available() else Gate(found.text, found.remedy)

    def packages(self, layer: Layer) -> list[str]:
        return ["docker>=7.1"] if layer.runs_pytest else []

    def bootstrap(self, project: Project, layer: Layer, python: str) -> None:
        if probe_for(layer).available():
            _prepared(layer).close()

    def run(self, launch: Launch, proceed: Proceed) -> Record:
        from nox_layers.errors import UserError
        from nox_layers.evidence.records import Finding

        found = probe_for(launch.layer)
        # Tests get none of the user's contexts and registry logins, only the engine's address.
        launch.env["DOCKER_HOST"] = found.host
        for name in ("DOCKER_CONTEXT", "DOCKER_CONFIG"):
            launch.env.pop(name, None)
        launch.allow(found.host)
        options = {"host": found.host, "ssh_image": launch.layer.options(ContainerKeys).ssh_image}
        launch.plugins["nox_layers.plugin.fixtures.containers"] = options
        with _prepared(launch.layer) as engine:
            try:
                record = proceed(launch)
            finally:
                try:
                    engine.sweep()  # After a worker that crashed.
                except UserError as error:
                    launch.findings.append(Finding("containers", str(error)))
        if found.version:
            record.versions["docker"] = found.version
        return record


def probe_for(layer: Layer) -> Probe:
    return _probe_once(frozenset((dict(os.environ) | layer.keys.env).items()))


@functools.cache
def _probe_once(env: frozenset[tuple[str, str]]) -> Probe:
    from nox_layers.services.docker.probe import probe

    return probe(dict(env))


def _prepared(layer: Layer) -> Engine:
    from nox_layers.services.docker.engine import Engine

    engine = Engine(probe_for(layer).host)
    for image in layer.options(ContainerKeys).images:
        engine.fetch(image, layer.name)
    return engine


KIND = Containers()
