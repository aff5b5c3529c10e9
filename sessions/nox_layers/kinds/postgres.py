"""Layers whose tests get a real PostgreSQL database."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from nox_layers.config.model import Command, Layer, Project, Table
from nox_layers.durations import parse_duration
from nox_layers.errors import UserError, nearest
from nox_layers.kinds import Kind
from nox_layers.plan.model import Gate, Job, Request

if TYPE_CHECKING:
    from nox_layers.evidence.records import Record
    from nox_layers.steps import Proceed
    from nox_layers.steps.launch import Launch

_OUR_SETTINGS = ("port", "listen_addresses", "unix_socket_directories", "data_directory")


class PostgresKeys(Table, frozen=True):
    #: Prepares the database, after ``schema`` if both are given.
    migrate: Command | None = None
    #: A file of SQL that prepares the database, from the layer's cwd.
    schema: str | None = None
    migrate_timeout: str | float = "10m"
    #: How long a prepared cluster is used, since seed rows may hold the time.
    template_max_age: str | float = "1h"
    #: The variables that get the URL, besides DATABASE_URL.
    url_env: str | list[str] = "DATABASE_URL"
    #: Such as "postgresql+asyncpg". By default, the one that the variable already has.
    url_scheme: str | None = None
    postgres_user: str = "postgres"
    #: By default, a random one.
    postgres_password: str | None = None
    postgres_database: str = "test"
    postgres_encoding: str = "UTF8"
    postgres_locale: str | None = None
    #: Lines for postgresql.conf.
    postgres_settings: dict[str, str | int | float | bool] = {}
    #: Used when there is neither a server nor local programs.
    postgres_image: str = "postgres:17"

    def __post_init__(self) -> None:
        parse_duration(self.migrate_timeout)
        parse_duration(self.template_max_age)
        for name in self.url_variables:
            if not re.fullmatch(r"[^=\s\0]+", name):
                raise ValueError("url-env takes the name of a variable, such as 'DATABASE_URL', not a URL")
        if self.url_scheme is not None and not re.fullmatch(r"[a-z][\w+.-]*", self.url_scheme):
            raise ValueError(f"url-scheme is {self.url_scheme!r}: write it as in 'postgresql+asyncpg'")
        for key, name in {
            "postgres-user": self.postgres_user,
            "postgres-database": self.postgres_database,
        }.items():
            if not re.fullmatch(r"(?!template[01]$|pg_|nox_layers)[\w .-]{1,63}", name, re.ASCII):
                raise ValueError(f"{key} is {name!r}: choose a name of up to 63 letters, digits, _ . and -")
        for name in self.postgres_settings:
            if name.lower() in _OUR_SETTINGS or not re.fullmatch(r"[\w.]+", name):
                raise ValueError(f"postgres-settings cannot set {name!r}: remove it")

    @property
    def url_variables(self) -> list[str]:
        return [self.url_env] if isinstance(self.url_env, str) else self.url_env

    @property
    def settings(self) -> dict[str, str]:
        return {name: str(value) for name, value in self.postgres_settings.items()}


class Source(NamedTuple):
    """The first that is set is used. A server's ``programs`` still give us psql and pg_dump."""

    dsn: str | None
    programs: Path | None
    docker: str | None = None


class Postgres(Kind):
    name = "postgres"
    keys = PostgresKeys

    def gate(self, job: Job, request: Request) -> Gate | None:
        _check_placeholders(job.layer)
        if any(_source()):
            return None
        remedy = f"set TEST_POSTGRES_DSN, or install PostgreSQL (nox -s bootstrap -- {job.layer.name})"
        return Gate("no PostgreSQL server, programs or Docker engine", remedy)

    def bootstrap(self, project: Project, layer: Layer, python: str) -> None:
        from nox_layers.services.postgres import programs

        if not any(_source(docker=False)):
            programs.install()

    def run(self, launch: Launch, proceed: Proceed) -> Record:
        from nox_layers.services.postgres import job

        return job.run(launch, proceed, launch.layer.options(PostgresKeys), _source())


def _source(*, docker: bool = True) -> Source:
    from nox_layers.services.postgres import programs

    found = Source(os.environ.get("TEST_POSTGRES_DSN", "").strip() or None, programs.find())
    if any(found) or not docker:
        return found
    from nox_layers.services.docker.probe import probe

    engine = probe()
    return Source(None, None, engine.host if engine.available() else None)


def _check_placeholders(layer: Layer) -> None:
    from nox_layers.services.postgres.address import Address

    known = [name.removeprefix("postgres.") for name in Address("", 0, "", "", "").placeholders()]
    texts = [
        *layer.keys.env.values(),
        *(layer.keys.command or []),
        *(layer.options(PostgresKeys).migrate or []),
    ]
    for name in re.findall(r"\{postgres\.(\w+)\}", " ".join(texts)):
        if name not in known:
            raise UserError(f"there is no placeholder {{postgres.{name}}}. {nearest(name, known)}")


KIND = Postgres()
