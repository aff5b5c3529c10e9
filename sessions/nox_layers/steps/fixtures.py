"""Tells the SQLite, app and migration fixtures what the layer's keys say."""

from __future__ import annotations

import re
from contextlib import ExitStack
from typing import TYPE_CHECKING

import msgspec

from nox_layers.config.model import Command, Layer, Table
from nox_layers.errors import UserError
from nox_layers.steps import Step

if TYPE_CHECKING:
    from nox_layers.evidence.records import Record
    from nox_layers.steps import Proceed
    from nox_layers.steps.launch import Launch


class FixtureKeys(Table, frozen=True):
    #: The ASGI or WSGI app behind ``client``: "module:name", or "module:factory()" for a new one each test.
    app: str | None = None
    #: Builds the layer's database, which is PostgreSQL if it has that service and SQLite otherwise.
    migrate: Command | None = None
    #: A file of SQL that builds the database, in place of ``migrate``.
    schema: str | None = None
    #: The variable that gets the path of the throwaway SQLite file.
    db_path_env: str | None = None
    #: The variable that gets that file as a ``sqlite:///`` URL.
    sqlite_url_env: str | None = None
    #: Further SQLite files that the app may open to write.
    other_databases: list[str] = []

    def __post_init__(self) -> None:
        if self.app is not None and not re.fullmatch(r"[\w.]+:[\w.]+(\(\))?", self.app):
            raise ValueError(f'app is {self.app!r}: write "shop.main:app", or "shop.main:create_app()"')
        if self.migrate == []:
            raise ValueError('migrate is empty: write a command, such as ["alembic", "upgrade", "head"]')
        for name in (self.db_path_env, self.sqlite_url_env):
            if name is not None and not re.fullmatch(r"[\w.-]+", name):
                raise ValueError(f"{name!r} is not the name of a variable: write one such as DATABASE_URL")


class Fixtures(Step):
    keys = FixtureKeys

    def packages(self, layer: Layer) -> list[str]:
        # Starlette's test client takes httpx2 if it can, and httpx in older releases.
        has_app = layer.runs_pytest and layer.options(FixtureKeys).app
        return ["httpx", "httpx2", "starlette"] if has_app else []

    def run(self, launch: Launch, proceed: Proceed) -> Record:
        from nox_layers.plugin.app.options import AppOptions

        layer = launch.layer
        keys = msgspec.to_builtins(layer.options(FixtureKeys)) | {"env": launch.layer_env}
        options = AppOptions.from_keys(keys, str(layer.folder), postgres="postgres" in layer.kinds)
        # A command gets a database only by asking, since the keys may be defaults meant for pytest.
        asks = "{db_path}" in " ".join([*(launch.command or []), *launch.layer_env.values()])
        has_keys = options.variables or options.app or options.migrate or options.schema
        is_served = {"server", "e2e"} & set(layer.kinds) and layer.other_keys.get("serve")
        # Any other layer has no database but the project's, so it may be one that its tests left.
        if asks or is_served or options.postgres or (layer.runs_pytest and has_keys):
            from nox_layers.services.sqlite_kept import keep_databases

            keep_databases(launch)
        if not (layer.runs_pytest or asks):
            return proceed(launch)
        inputs: list[str] = []
        with ExitStack() as stack:
            if options.migrate and options.can_steer(options.migrate) and not options.postgres:
                from nox_layers.services.sqlite import migrated

                try:
                    file, inputs = stack.enter_context(migrated(launch, options))
                    options.migrated = str(file)
                except UserError as error:
                    # It fails the tests that need the database, and any edit may be its cure.
                    options.problem, inputs = str(error), [str(launch.project.root)]
            if layer.runs_pytest:
                launch.plugins["nox_layers.plugin.sqlite"] = vars(options)
            else:
                from nox_layers.services.sqlite import for_command

                stack.enter_context(for_command(launch, options))
            record = proceed(launch)
        if inputs:
            record.details["inputs"] = [*record.details.get("inputs", []), *inputs]
        return record


STEP = Fixtures()
