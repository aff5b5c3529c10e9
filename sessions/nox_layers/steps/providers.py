"""Spreads a paid layer's workers over providers."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from nox_layers.config.model import Table
from nox_layers.errors import UserError
from nox_layers.steps import Step

if TYPE_CHECKING:
    from nox_layers.evidence.records import Record
    from nox_layers.plan.model import Job, Request
    from nox_layers.steps import Proceed
    from nox_layers.steps.launch import Launch

_PLUGIN = "nox_layers.plugin.providers"


class ProviderKeys(Table, frozen=True):
    #: Each worker's provider, in order. ``E2E_PROVIDER_MAP`` replaces it.
    providers: list[str] = []
    #: The variable that limits how many agents the server runs at once.
    concurrency_env: str = "MAX_AGENT_CONCURRENCY"


class _Plan(NamedTuple):
    providers: list[str]
    workers: int | None
    limit: int | None


class Providers(Step):
    keys = ProviderKeys

    def gate(self, job: Job, request: Request) -> None:
        # Here too, so that no virtualenv is built for a run that will be refused.
        _plan(job, request, os.environ)

    def run(self, launch: Launch, proceed: Proceed) -> Record:
        plan = _plan(launch.job, launch.request, launch.env)
        if plan is None:
            return proceed(launch)
        if plan.workers:
            launch.steer_workers(count=plan.workers)
        launch.plugins[_PLUGIN] = {"providers": plan.providers}
        if plan.limit:
            launch.plugins["nox_layers.plugin.provider_limit"] = {
                "name": launch.layer.options(ProviderKeys).concurrency_env,
                "limit": plan.limit,
            }
        if plan.providers and not launch.layer.runs_pytest:
            launch.env["E2E_PROVIDER"] = launch.placeholders["provider"] = plan.providers[0]
        record = proceed(launch)
        if launch.layer.keys.paid or plan.providers:
            _note_providers(launch, record, plan.providers)
        return record


def _plan(job: Job, request: Request, outer: Mapping[str, str]) -> _Plan | None:
    """``None`` for a layer that the E2E variables are not meant for."""
    layer, keys = job.layer, job.layer.options(ProviderKeys)
    if not (layer.keys.paid or layer.keys.kind == "e2e" or keys.providers):
        return None
    from nox_layers.plugin.providers import refuse_crowding

    env = {**outer, **layer.keys.env, **(layer.keys.matrix[job.entry].env if job.entry else {})}
    mapped = env.get("E2E_PROVIDER_MAP", "").strip()
    providers = [name.strip() for name in (mapped.split(",") if mapped else keys.providers)]
    if not all(providers):
        raise UserError(f"the provider map {providers} has an empty name: write it as in kimi,kimi,glm")
    # To its users 0 means one process, as it does to pytest -n.
    workers = None if (count := _number(env, "E2E_WORKERS")) is None else max(count, 1)
    if isinstance(asked := request.options.get("workers"), int):
        workers = asked
    limit = _number(env, keys.concurrency_env) if layer.keys.paid else None
    if limit is not None:
        configured = layer.other_keys.get("workers")
        # Left to itself, the number of workers could grow past the limit on a later run.
        workers = workers or (1 if configured is None else None)
        refuse_crowding(
            workers or (configured if isinstance(configured, int) else 1), keys.concurrency_env, limit
        )
    return _Plan(providers, workers, limit)


def _number(env: Mapping[str, str], name: str) -> int | None:
    text = env.get(name, "").strip()
    if text and not (text.isdecimal() and len(text) < 6):
        raise UserError(f"{name} is {text!r}: set it to a whole number, such as 2")
    return int(text) if text else None


def _note_providers(launch: Launch, record: Record, providers: list[str]) -> None:
    from nox_layers.evidence.records import Finding
    from nox_layers.plugin.providers import USED

    used = {finding.text for finding in record.findings if finding.kind == USED}
    record.findings[:] = [finding for finding in record.findings if finding.kind != USED]
    used |= set() if launch.layer.runs_pytest else set(providers[:1])
    keys = [name for name in launch.layer.needed_variables if launch.env.get(name)]
    record.details["providers"] = {"used": sorted(used), "keys": keys}
    if used or keys:
        text = f"used {', '.join(sorted(used))}" if used else f"ran with {', '.join(keys)}"
        record.findings.append(Finding("providers", text))


STEP = Providers()
