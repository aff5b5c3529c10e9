"""Servers that are not ours: TEST_POSTGRES_DSN, and a container."""

import socket
import sys

import pytest

from docker_stub import StubEngine
from postgres_support import LAYER, PASSWORD, SCHEMA, decoy_server, query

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


def test_a_dump_that_names_the_public_schema_is_kept_off_a_shared_database(project, decoy):
    project.write({"schema.sql": "DROP TABLE IF EXISTS public.users;"})
    run = project.nox("-s", "postgres", env={"TEST_POSTGRES_DSN": decoy.url("guest")})

    assert "grant CREATEDB" in run.layer("postgres")["reason"] and decoy.is_pristine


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
    import postgres_support

    folders = [postgres_support.__file__.rpartition("/")[0], str(postgres_support.programs.find())]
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
