"""nox's side: starts the broker for one job, and has the database prepared."""

from __future__ import annotations

import importlib.util
import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from nox_layers.durations import parse_duration
from nox_layers.errors import UserError
from nox_layers.evidence.records import Finding, Record
from nox_layers.plugin.isolation import allow
from nox_layers.protocol import STARTUP_VARIABLE, fill
from nox_layers.services.lifecycle import Service
from nox_layers.services.postgres.address import DSN_VARIABLE, Address, without_addresses
from nox_layers.services.postgres.client import LONGEST_SOCKET, Line, Spec
from nox_layers.services.scratch import VARIABLE as SCRATCH_VARIABLE
from nox_layers.services.scratch import Scratch
from nox_layers.services.templates import Recipe, cache_for
from nox_layers.steps import Proceed
from nox_layers.steps.launch import Launch
from nox_layers.system.places import socket_address
from nox_layers.terminal import progress

if TYPE_CHECKING:
    from nox_layers.kinds.postgres import PostgresKeys, Source

#: Enough to drop what we made on a server that is not ours.
_GRACE = 60


def run(launch: Launch, proceed: Proceed, keys: PostgresKeys, source: Source) -> Record:
    launch.folder.mkdir(parents=True, exist_ok=True)
    schemes = _schemes(keys)
    launch.env = without_addresses(launch.env, schemes)
    with ExitStack() as stack:
        scratch = stack.enter_context(Scratch("pg"))
        dsn = source.dsn
        if source.docker:
            from nox_layers.services.postgres import container

            login, log = (
                (keys.postgres_user, keys.postgres_password),
                launch.folder / "postgres-container.log",
            )
            dsn = stack.enter_context(
                container.started(source.docker, keys.postgres_image, *login, keys.settings, log)
            )
        migrate = keys.migrate and [fill(word, launch.placeholders) for word in keys.migrate]
        recipe = Recipe.of(launch, migrate, keys.schema, scratch.path)
        spec = _spec(launch, keys, recipe, dsn, source.programs, schemes, scratch.path)
        line = _start_broker(launch, spec, scratch, stack)
        facts, inputs = _open(launch, keys, recipe, spec, line, stack)
        if source.docker:
            facts["source"] = keys.postgres_image

        if launch.layer.runs_pytest:
            launch.plugins["nox_layers.plugin.postgres"] = {"socket": spec.socket, "schemes": schemes}
        else:
            address = Address(**line.ask("lease", worker="main"))
            launch.env |= address.variables(schemes)
            launch.placeholders |= address.placeholders()
            allow(launch.env, *address.endpoints)
        record = proceed(launch)
        ending = line.ask("finish")
    record.versions["postgres"] = facts.pop("version")
    record.details["postgres"] = facts | {"resets": ending["resets"]}
    record.details["inputs"] = [*record.details.get("inputs", []), *inputs]
    record.findings += [Finding("postgres", note) for note in ending["notes"]]
    return record


def _schemes(keys: PostgresKeys) -> dict[str, str]:
    """An app that wants ``postgresql+asyncpg://`` usually has such a URL in the variable already."""
    schemes = {}
    for name in [*keys.url_variables, "DATABASE_URL"]:
        driver = re.match(r"postgresql\+\w+(?=://)", os.environ.get(name, ""))
        schemes[name] = keys.url_scheme or (driver[0] if driver else "postgresql")
    # Some suites read it themselves, and they too must get their worker's database.
    return schemes | ({DSN_VARIABLE: "postgresql"} if DSN_VARIABLE in os.environ else {})


def _spec(
    launch: Launch,
    keys: PostgresKeys,
    recipe: Recipe,
    dsn: str | None,
    programs: Path | None,
    schemes: dict[str, str],
    folder: Path,
) -> Spec:
    socket = socket_address(folder)
    if len(os.fsencode(socket)) > LONGEST_SOCKET:
        raise UserError(f"{folder} is too long a path for a socket: set {SCRATCH_VARIABLE} to a shorter one")
    return Spec(
        socket=socket,
        logs=str(launch.folder),
        programs=str(programs) if programs else None,
        dsn=dsn,
        user=keys.postgres_user,
        password=keys.postgres_password,
        database=keys.postgres_database,
        encoding=keys.postgres_encoding,
        locale=keys.postgres_locale,
        settings=keys.settings,
        timeout=parse_duration(keys.migrate_timeout),
        **vars(recipe),
        unfilled=[name for name, text in launch.layer_env.items() if "{postgres." in text],
        schemes=schemes,
    )


def _start_broker(launch: Launch, spec: Spec, scratch: Scratch, stack: ExitStack) -> Line:
    python, env = (
        sys.executable,
        {name: value for name, value in os.environ.items() if name != STARTUP_VARIABLE},
    )
    if not all(map(importlib.util.find_spec, ("psycopg", "psycopg_binary"))):
        virtualenv = launch.virtualenv
        python = virtualenv.python
        if not virtualenv.has("psycopg-binary"):
            env["PYTHONPATH"] = str(virtualenv.side_folder(["psycopg[binary]"]))
    service = Service(
        "the process that serves PostgreSQL",
        [python, "-m", "nox_layers.services.postgres.broker"],
        env=env,
        cwd=scratch.path,
        log=launch.folder / "postgres-broker.log",
        scratch=scratch,
        grace=_GRACE,
        stdin=subprocess.PIPE,
    )
    stack.enter_context(service)
    stack.callback(service.child.wait, _GRACE)
    assert service.child.process.stdin
    pipe = stack.enter_context(service.child.process.stdin)
    pipe.write(json.dumps(asdict(spec)).encode() + b"\n")
    pipe.flush()
    return stack.enter_context(closing(service.ready(lambda: Line(spec.socket), 120)))


def _open(
    launch: Launch, keys: PostgresKeys, recipe: Recipe, spec: Spec, line: Line, stack: ExitStack
) -> tuple[dict[str, str], list[str]]:
    """Returns facts about the server, and the paths that the database was made from."""

    def ask(request: str, folder: Path | None) -> dict[str, str]:
        with progress(f"{launch.job.name}: preparing the database"):
            answer: dict[str, str] = line.ask(request, folder=folder and str(folder))
        return answer

    code = [*Path(__file__).parent.glob("*.py"), *Path(spec.programs or "").glob("postgres*")]
    settings = [
        {
            key: value
            for key, value in asdict(spec).items()
            if key not in ("socket", "logs", "env", "timeout")
        },
        sorted((str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in code),
    ]
    cache = cache_for(launch, "postgres", recipe, settings, parse_duration(keys.template_max_age))
    if spec.dsn:
        return ask("open", None), cache.paths(None)
    template = stack.enter_context(cache.template(lambda folder: ask("build", folder)))
    return line.ask("open", folder=str(template)), cache.paths(template)
