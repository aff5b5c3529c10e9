"""What this checkout has shown about running a job in parallel."""

from pathlib import Path

import msgspec

from nox_layers.config.model import Project
from nox_layers.plan.model import file_name
from nox_layers.system.files import write_atomically


class Trust(msgspec.Struct, kw_only=True):
    #: The whole layer has passed in parallel.
    earned: bool = False
    #: Files that have passed with their tests in different workers.
    split: list[str] = []
    #: What failed in parallel and passed in one process. Any such keeps the job serial.
    conflicts: list[str] = []

    @classmethod
    def read(cls, project: Project, job_name: str) -> "Trust":
        try:
            return msgspec.json.decode(_file(project, job_name).read_bytes(), type=cls)
        except (OSError, ValueError):
            return cls()

    def write(self, project: Project, job_name: str) -> None:
        write_atomically(_file(project, job_name), msgspec.json.encode(self))


def has_earned_trust(project: Project, job_name: str) -> bool:
    """Whether the job has passed in parallel here, and never only in one process."""
    trust = Trust.read(project, job_name)
    return trust.earned and not trust.conflicts


def _file(project: Project, job_name: str) -> Path:
    return project.output / "cache" / "jobs" / file_name(job_name) / "trust.json"
