"""nox's side of SQLite: runs ``migrate`` once for all workers, and again only when its inputs change."""

from __future__ import annotations

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from nox_layers.errors import UserError
from nox_layers.plugin.app.options import AppOptions
from nox_layers.plugin.migrations.sqlite import SqliteTarget
from nox_layers.services.scratch import Scratch
from nox_layers.services.templates import Recipe, cache_for
from nox_layers.steps.launch import Launch
from nox_layers.terminal import progress

#: Seed rows may hold the time at which they were made.
_MAX_AGE = 3600
_FILE = Path("data", "fresh.sqlite3")


@contextlib.contextmanager
def migrated(launch: Launch, options: AppOptions) -> Iterator[tuple[Path, list[str]]]:
    """The migrated file, and the project's paths that it was made from."""
    with Scratch("migrate") as scratch:
        recipe = Recipe.of(launch, options.migrate, options.schema, scratch.path)

        def build(folder: Path) -> None:
            with (
                progress(f"{launch.job.name}: preparing the database"),
                tempfile.TemporaryDirectory(dir=recipe.env.get("TMPDIR")) as private,
            ):
                target = _built(Path(private, _FILE.name), launch, options, recipe.env)
                target.query("PRAGMA wal_checkpoint(TRUNCATE)")
                (folder / _FILE).parent.mkdir()
                shutil.copyfile(target.address, folder / _FILE)

        cache = cache_for(launch, "sqlite", recipe, vars(options), _MAX_AGE)
        with cache.template(build) as folder:
            yield folder / _FILE, cache.paths(folder)


@contextlib.contextmanager
def for_command(launch: Launch, options: AppOptions) -> Iterator[None]:
    """Give a command layer one built file for its whole run."""
    if options.problem:
        raise UserError(options.problem)
    with Scratch("sqlite") as scratch:
        path = scratch.path / "test.sqlite3"
        launch.placeholders["db_path"] = str(path)
        launch.env |= options.filled(launch.placeholders)
        if options.migrated:
            shutil.copyfile(options.migrated, path)
        elif not options.postgres:
            _built(path, launch, options, launch.process_env())
        yield


def _built(path: Path, launch: Launch, options: AppOptions, env: dict[str, str]) -> SqliteTarget:
    target = SqliteTarget(path, options, env, launch.placeholders, launch.folder / "migrate.log")
    target.build()
    return target
