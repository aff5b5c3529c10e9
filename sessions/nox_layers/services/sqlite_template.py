"""nox's side of SQLite: runs ``migrate`` once for all workers, and again only when its inputs change."""

from __future__ import annotations

import contextlib
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from nox_layers.plan.model import file_name
from nox_layers.plugin.app import migrating, sqlite_guard
from nox_layers.plugin.app.options import AppOptions
from nox_layers.plugin.migrations.targets import SqliteTarget
from nox_layers.services.postgres.cache import Cache
from nox_layers.services.scratch import Scratch
from nox_layers.steps.launch import Launch
from nox_layers.terminal import progress
from nox_layers.tree import digest

#: Seed rows may hold the time at which they were made.
_MAX_AGE = 3600
_FILE = Path("data", "fresh.sqlite3")


@dataclass
class _Recipe:
    migrate: list[str] | None
    schema: str | None
    cwd: str
    env: dict[str, str]


@contextlib.contextmanager
def migrated(launch: Launch, options: AppOptions) -> Iterator[tuple[Path, list[str]]]:
    """The migrated file, and the project's paths that it was made from."""
    with Scratch("migrate") as scratch:
        (scratch.path / "trace").mkdir()
        traced = launch.again("migrate")
        traced.startup = [*launch.startup, sqlite_guard.__name__, migrating.__name__]
        env = traced.process_env() | {
            migrating.VARIABLE: str(scratch.path / "trace"),
            sqlite_guard.VARIABLE: "\n".join(options.guarded_places),
        }

        def build(folder: Path) -> None:
            log = launch.folder / "migrate.log"
            with (
                progress(f"{launch.job.name}: preparing the database"),
                tempfile.TemporaryDirectory(dir=env.get("TMPDIR")) as private,
            ):
                target = SqliteTarget(Path(private, _FILE.name), options, env, launch.placeholders, log)
                target.build()
                # The last connection to close folds a write-ahead log into the file.
                with contextlib.closing(sqlite3.connect(target.address)) as connection:
                    connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                (folder / _FILE).parent.mkdir()
                shutil.copyfile(target.address, folder / _FILE)

        schema = options.schema and os.path.join(options.cwd, options.schema)
        key = digest(
            [vars(options), launch.layer_env, launch.virtualenv.fingerprint() or os.urandom(8).hex()]
        )
        cache = Cache(
            launch.project.output / "cache" / "sqlite" / file_name(launch.job.session),
            launch.project.root,
            _Recipe(options.migrate, schema, options.cwd, env),
            key,
            _MAX_AGE,
        )
        with cache.template(build) as folder:
            yield folder / _FILE, cache.paths(folder)
