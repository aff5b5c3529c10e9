"""Gives each worker its provider, and notes the ones that tests used."""

from __future__ import annotations

import os
from typing import Any

from nox_layers.errors import UserError
from nox_layers.plugin import process

#: The kind of the findings that name a provider.
USED = "provider used"

_noted: set[str] = set()


def mapped() -> list[str]:
    if options := process.options(__name__):
        return list(options["providers"])
    return [name.strip() for name in os.environ.get("E2E_PROVIDER_MAP", "").split(",") if name.strip()]


def own() -> str | None:
    """This worker's provider. A map that is shorter than the workers starts again."""
    worker = process.name if process.settings else os.environ.get("PYTEST_XDIST_WORKER", "")
    providers = mapped()
    return (
        providers[int(worker[2:] if worker.startswith("gw") else 0) % len(providers)] if providers else None
    )


def note(provider: str) -> str:
    if provider not in _noted:
        _noted.add(provider)
        process.finding(USED, provider, quiet=True)
    return provider


def refuse_crowding(workers: int, name: str, limit: int) -> None:
    if limit < 2 * workers:
        fewer = f", or lower E2E_WORKERS to {limit // 2}" if limit > 1 else ""
        raise UserError(
            f"{name} is {limit}, below twice the number of workers ({workers}), so tests would time out "
            f"waiting for an agent. Nothing was spent. Raise it to {2 * workers}{fewer}."
        )


def begin(name: str, options: dict[str, Any]) -> None:
    if provider := own():
        process.export({"E2E_PROVIDER": provider}, {"provider": provider})


def pytest_runtest_makereport(call: Any) -> None:
    ran = call.when == "call" and process.settings
    if ran and (provider := own()):
        note(provider)
