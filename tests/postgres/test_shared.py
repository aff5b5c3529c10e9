"""Servers that are not ours: TEST_POSTGRES_DSN, and a container."""

import contextlib
import os
import re
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import psycopg
import pytest

from docker_stub import StubEngine
from harness import wait_for
from nox_layers.errors import UserError
from nox_layers.services.postgres import programs
from nox_layers.services.postgres.reset import Resetter
from nox_layers.services.postgres.shared import SharedServer
from postgres_support import LAYER, PASSWORD, SCHEMA, decoy_server, query, spec_for

TEST = """
import os, psycopg, pytest
from nox_layers.plugin import postgres


@pytest.mark.parametrize("sql", ["delete from users", "drop table users", "insert into users default values"] * 2)
def test_as_new(postgres_dsn, sql):
    assert postgres_dsn == os.environ["DATABASE_URL"]
    with psycopg.connect() as connection:
        assert connection.execute("select * from users").fetchall() == [(1, "Zoë")]
        connection.execute(sql)


def test_a_second_database_is_empty():
    with postgres.current().empty() as dsn, psycopg.connect(dsn) as connection:
        connection.execute("create table users ()")
"""
# Stands in for the image: it serves with the password that it is given.
IMAGE = """
import os, signal, sys
sys.path.insert(0, sys.argv[1])
from postgres_support import spec_for
from nox_layers.services.postgres import server

os.environ["NOX_LAYERS_POSTGRES_BIN"] = sys.argv[2]
server.free_port = lambda: int(os.environ["STUB_PORT_5432"])
own = server.Server(spec_for(os.environ["STUB_ROOT"]), "image")
own.initialise(os.environ["POSTGRES_PASSWORD"])
own.start("")
signal.pause()
"""


@pytest.fixture(scope="module")
def decoy(tmp_path_factory):
    with decoy_server(tmp_path_factory.mktemp("decoy")) as decoy:
        yield decoy


@pytest.fixture
def project(project):
    files = {"schema.sql": SCHEMA, "tests/postgres/test_a.py": TEST, "tests/postgres/test_b.py": TEST}
    return project.write({"pyproject.toml": LAYER + 'schema = "schema.sql"\nworkers = 2', **files})


@pytest.mark.parametrize(
    "user, gets, programs",
    [("postgres", "a database", ""), ("maker", "a database", "none"), ("guest", "a schema", "none")],
)
def test_workers_share_a_server_and_leave_it_as_it_was(project, decoy, user, gets, programs):
    run = project.nox(
        "-s", "postgres", env={"TEST_POSTGRES_DSN": decoy.url(user), "NOX_LAYERS_POSTGRES_BIN": programs}
    )

    assert run.code == 0, run
    assert run.layer("postgres")["details"]["postgres"]["each worker"] == gets
    assert decoy.is_pristine


@pytest.fixture
def spare(decoy):
    """The superuser's URL of a new database, in which ``guest`` may create schemas."""
    query(decoy.url(), "create database spare")
    query(decoy.url(), "grant create on database spare to guest")
    yield decoy.url(database="spare")
    query(decoy.url(), "drop database spare with (force)")
    query(decoy.url(), "drop role if exists team")


@pytest.fixture
def opened(tmp_path):
    def open_server(dsn, **keys):
        server = stack.enter_context(contextlib.closing(SharedServer(spec_for(tmp_path, dsn=dsn, **keys))))
        server.open(None)
        return server

    # A source takes its process's variables for its own.
    with mock.patch.dict(os.environ), contextlib.ExitStack() as stack:
        yield open_server


@pytest.mark.parametrize(
    "power",
    [
        "alter table kept owner to guest",
        "grant delete on kept to public",
        "grant update (name) on kept to guest",
        "grant usage on kept_id_seq to guest",
        "create role team; grant truncate on kept to team; grant team to guest",
        "create role team in role pg_write_all_data; grant team to guest",
        "create view open as table kept; grant insert on open to guest",
        "create function wipe() returns void security definer language sql as 'delete from kept'",
        "create table whole (n int) partition by list (n); grant delete on whole to guest",
        "create extension citext; alter extension citext add table kept; grant all on kept to guest",
        "alter schema public owner to guest",
        "alter schema public owner to postgres; alter database spare owner to guest",
        "set role guest; create schema e; create extension citext schema e; reset role;"
        " alter table kept add nick e.citext",
    ],
)
def test_a_role_that_could_change_what_is_there_gets_no_schema(decoy, spare, opened, tmp_path, power):
    query(spare, f"create table kept (id serial, name text); insert into kept values (1); {power}")
    (tmp_path / "schema.sql").write_text("create table t ()")

    with pytest.raises(UserError, match=r"could change .*public\..*alter role guest createdb"):
        opened(decoy.url("guest", database="spare"), schema=str(tmp_path / "schema.sql"))
    assert query(spare, "select 1 from pg_namespace where nspname ~ 'nox'") == []


def test_a_migration_that_names_public_cannot_reach_real_rows(project, decoy, spare):
    query(spare, "create table kept as select 1 n; grant all on kept to guest")
    script = "import psycopg; psycopg.connect(autocommit=True).execute('delete from public.kept')"
    project.write({"pyproject.toml": LAYER + 'migrate = ["python", "wipe.py"]', "wipe.py": script})
    run = project.nox("-s", "postgres", env={"TEST_POSTGRES_DSN": decoy.url("guest", database="spare")})

    assert query(spare, "table kept") == [(1,)]
    assert run.layer("postgres")["status"] == "failed" and "createdb" in run.layer("postgres")["reason"], run


def test_what_is_made_outside_our_schema_fails_and_does_not_stay(decoy, spare, opened, tmp_path):
    query(spare, "alter database spare owner to guest; set role guest; create extension citext")
    stray = "create table public.a (id serial) partition by list (id); create schema b; create type b.c as enum (); select lo_create(0)"
    dsn, schema = decoy.url("guest", database="spare"), tmp_path / "schema.sql"

    def dump():
        command = [programs.find() / "pg_dump", "--exclude-schema=nox_layers_*", spare]
        return re.sub(rb"(?m)^\\.*", b"", subprocess.run(command, capture_output=True, check=True).stdout)

    before = dump()
    schema.write_text(stray)
    with pytest.raises(UserError, match=r"outside .*createdb"):
        opened(dsn, schema=str(schema))
    assert dump() == before

    schema.write_text("create extension hstore; create type mood as enum (); create table t (id serial)")
    server = opened(dsn, schema=str(schema))
    address, site = server.lease("w", None)
    with contextlib.closing(Resetter(site())) as resetter:
        resetter.reset(lambda work: [], after_test=True)
        query(address.url(), stray)
        with pytest.raises(UserError, match=r"table public\.a"):
            resetter.reset(lambda work: [], after_test=True)
    query(address.url(), stray)
    assert "outside" in server.close()[0] and dump() == before


@pytest.mark.parametrize(
    "script", ["select 1; \\c dev", "\\ir parts/first.sql", "DROP DATABASE IF EXISTS spare;"]
)
def test_a_schema_file_cannot_leave_for_another_database(project, decoy, spare, opened, script):
    project.write(
        {
            "schema.sql": f"{script}\ndrop table if exists users;",
            "parts/first.sql": "\\i 'parts/second file.sql'",
            "parts/second file.sql": "\\connect dev",
        }
    )
    with pytest.raises(UserError, match="another database"):
        opened(decoy.url(), schema=str(project.root / "schema.sql"), cwd=str(project.root))
    assert query(decoy.url(), "table users") and query(spare, "select 1")


def test_the_database_named_postgres_is_closed_once_it_holds_something(project, decoy):
    test = "import psycopg\ndef test_it(): psycopg.connect(dbname='postgres').close()"
    project.write({"tests/postgres/test_a.py": test, "tests/postgres/test_b.py": ""})
    env = {"TEST_POSTGRES_DSN": decoy.url()}
    assert project.nox("-s", "postgres", env=env).code == 0
    query(decoy.url(database="postgres"), "create table kept ()")
    run = project.nox("-s", "postgres", env=env)
    query(decoy.url(database="postgres"), "drop table kept")
    assert "the database postgres was refused" in run.output


@pytest.mark.parametrize("right", ["createdb", "nocreatedb"])
def test_a_role_whose_name_needs_quotes(decoy, spare, opened, right):
    role = f"Ann.{right}@example.invalid"
    query(spare, f"""create role "{role}" login {right} password 'x' in role guest""")
    server = opened(decoy.url(role, database="spare", password="x"))
    with contextlib.closing(Resetter(server.lease("w", None)[1]())) as resetter:
        resetter.reset(lambda work: [], after_test=True)
    assert server.close() == []


def test_a_development_database_on_the_same_server_stays_closed(project, decoy):
    attempts = f"""
        import asyncio, asyncpg, psycopg, psycopg2, pytest

        DEV = {decoy.url()!r}
        for connect in (psycopg.connect, psycopg2.connect, lambda dsn: asyncio.run(asyncpg.connect(dsn))):
            with pytest.raises(OSError, match="the database dev was refused"):
                connect(DEV)
        psycopg.connect(autocommit=True).execute("create table if not exists t ()")
    """
    config = LAYER + 'migrate = ["python", "attempts.py"]'
    project.write({"pyproject.toml": config, "attempts.py": attempts, "conftest.py": "import attempts"})
    run = project.nox("-s", "postgres", "--", "-k", "empty", env={"TEST_POSTGRES_DSN": decoy.url("maker")})
    assert run.code == 0, run


def test_a_broken_server_fails_in_its_own_words_and_tells_no_secret(project, decoy):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        causes = {
            decoy.url(password="s3cret"): "password authentication failed",
            decoy.url(port=closed.getsockname()[1]): "Connection refused",
            f"postgresql://postgres:{PASSWORD}@127.0.0.1:{decoy.address.port}/dev": "in the password as %XX",
            "s3cret": "not a PostgreSQL connection string",
        }
        for dsn, cause in causes.items():
            run = project.nox("-s", "postgres", env={"TEST_POSTGRES_DSN": dsn})
            assert run.layer("postgres")["status"] == "failed" and cause in run.output, run
            assert "s3cret" not in run.output and "Traceback" not in run.output
    project.write(
        {
            "pyproject.toml": LAYER
            + """migrate = ["python", "-c", "import os; exit(os.environ['DATABASE_URL'])"]"""
        }
    )
    run = project.nox("-s", "postgres", env={"TEST_POSTGRES_DSN": decoy.url()})

    assert "postgres:[hidden" in run.layer("postgres")["reason"] and decoy.is_pristine
    assert not [
        file for file in project.root.glob(".nox/**/*.*") if file.is_file() and b"s3cret" in file.read_bytes()
    ]


def test_a_container_serves_when_nothing_else_is_there(project):
    folders = [os.path.dirname(os.path.dirname(__file__)), str(programs.find())]
    with StubEngine() as engine:
        engine.images["postgres:17"] = [sys.executable, "-c", IMAGE, *folders]
        run = project.nox(
            "-s", "postgres", env={"DOCKER_HOST": engine.host, "NOX_LAYERS_POSTGRES_BIN": "none"}
        )

        assert run.code == 0, run
        assert run.layer("postgres")["details"]["postgres"]["source"] == "postgres:17"
        assert not engine.containers


def test_look_alikes_survive_the_sweep(project, decoy):
    name = "nox_layers_0123456789abcdef01_gw0"
    query(decoy.url(), f"create database {name}")
    project.nox("-s", "postgres", "--", "-k", "empty", env={"TEST_POSTGRES_DSN": decoy.url()})
    survived = name in decoy.contents()
    query(decoy.url(), f"drop database if exists {name}")
    assert survived


def test_two_runs_clone_at_once_though_migrate_left_a_session(decoy, opened):
    script = """
import os, psycopg
connection = psycopg.connect(autocommit=True)
connection.execute("create table t ()")
connection.pgconn.send_query(b"select pg_sleep(600)")
os._exit(0)
"""
    with psycopg.connect(decoy.url(), autocommit=True) as bystander, ThreadPoolExecutor(4) as threads:
        runs = [opened(decoy.url("maker"), migrate=[sys.executable, "-c", script]) for _ in range(2)]
        leases = [threads.submit(run.lease, worker, None) for run in runs for worker in ("gw0", "gw1")]
        addresses = [lease.result()[0] for lease in leases]
        assert bystander.execute("table users").fetchall() == [("precious",)]
    assert [query(address.url(), "select count(*) from t") for address in addresses] == [[(0,)]] * 4
    assert len({address.database for address in addresses}) == 4


def test_slow_drops_on_a_durable_server_are_off_the_tests_path_and_capped(tmp_path, opened):
    if os.path.isdir("/dev/shm"):  # Where fsync costs nothing. `opened` restores the variables.
        os.environ["NOX_LAYERS_SCRATCH"] = "/dev/shm"

    def databases():
        return len(query(decoy.url(), "select 1 from pg_database"))

    def spoil():
        query(address.url(), "create table t ()")
        assert resetter.reset(lambda work: [], after_test=True)[0] == "clone"

    with decoy_server(tmp_path, fsync="on") as decoy, ThreadPoolExecutor(1) as thread:
        if query(decoy.url(), "show server_version_num") < [("15",)]:
            pytest.skip("before 15, a clone waits for a checkpoint too")
        server = opened(decoy.url("maker"))
        address, site = server.lease("w", None)
        resetter, before = Resetter(site()), databases()
        # A drop waits for a checkpoint, as it does behind a steady writer.
        ((pid,),) = query(decoy.url(), "select pid from pg_stat_activity where backend_type = 'checkpointer'")
        os.kill(pid, signal.SIGSTOP)
        try:
            for _ in range(5):
                spoil()
            held_back = thread.submit(spoil)
            wait_for(lambda: databases() == before + 6)
            assert not held_back.done()
        finally:
            os.kill(pid, signal.SIGCONT)
        held_back.result()
        with psycopg.connect(address.url()):  # A pool that has connected again.
            assert server.close() == []
        resetter.close()
        assert decoy.is_pristine and query(decoy.url(), "show fsync") == [("on",)]
