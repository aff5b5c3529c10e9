"""The jobs of CI. ``matrix`` prints them, and ``report --merge`` expects the results of each."""

import hashlib
import re
from collections.abc import Iterator

import msgspec

from nox_layers.config.model import Layer, Platform
from nox_layers.plan.model import Job

RUNNERS: dict[Platform, str] = {
    "linux": "ubuntu-latest",
    "macos": "macos-latest",
    "windows": "windows-latest",
}
#: What a kind needs that only root can install.
_APT = {"postgres": ["postgresql"], "desktop": ["xvfb", "xdotool"]}


class Needs(msgspec.Struct):
    env: list[str]
    tools: list[str]
    services: list[str]
    apt: list[str]


class CiJob(msgspec.Struct, kw_only=True):
    session: str
    #: For the session, after ``--``.
    args: list[str]
    name: str
    #: Unique, and fit for a file's name.
    id: str
    #: Shared by the jobs that have the same virtualenv, and fit for a cache's key.
    cache: str
    layer: str
    os: str
    platform: Platform
    python: str | None
    project: str | None
    shard: str | None
    needs: Needs
    paid: bool

    @property
    def record(self) -> str:
        """The name that its record will have."""
        return f"{self.session}[{self.project}]" if self.project else self.session


def platforms(layer: Layer) -> list[Platform]:
    """Those of its ``ci-platforms`` that it can run on; with none, each that it is made for, or Linux."""
    keys = layer.keys
    wanted = [name for name in keys.ci_platforms if not keys.platforms or name in keys.platforms]
    return list(dict.fromkeys(wanted or keys.platforms or ["linux"]))


def label(record: str, platform: str, shard: str | None) -> str:
    return " ".join(filter(None, [record, shard, f"on {platform}" if platform != "linux" else None]))


def ci_jobs(job: Job) -> Iterator[CiJob]:
    layer = job.layer
    count = layer.keys.ci_shards if layer.runs_pytest else 1
    services = [] if layer.is_check else layer.kinds
    apt = [*(package for kind in services for package in _APT.get(kind, [])), *layer.keys.ci_apt]
    for platform in platforms(layer):
        for shard in [f"{index + 1}/{count}" for index in range(count)] if count > 1 else [None]:
            name = label(job.name, platform, shard)
            yield CiJob(
                session=job.session,
                args=[*(["--project", job.part] if job.part else []), *(["--shard", shard] if shard else [])],
                name=name,
                id=_identifier(name),
                cache=_identifier(label(job.session, platform, None)),
                layer=layer.name,
                os=RUNNERS[platform],
                platform=platform,
                python=job.python or (layer.keys.python if isinstance(layer.keys.python, str) else None),
                project=job.part,
                shard=shard,
                needs=Needs(
                    layer.needed_variables,
                    layer.keys.needs_tools,
                    services,
                    list(dict.fromkeys(apt)) if platform == "linux" else [],
                ),
                paid=layer.keys.paid,
            )


def _identifier(name: str) -> str:
    safe = re.sub(r"[^a-z0-9._-]+", "-", name).strip("-")
    return name if safe == name else f"{safe}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"
