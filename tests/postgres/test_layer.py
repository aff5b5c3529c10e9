"""What users type, with a server of our own for each worker."""

import json
import os
import sys
import tempfile
from pathlib import Path

import pytest

from nox_layers.services.postgres import programs
from postgres_support import LAYER, SCHEMA, decoy_server, query

APP = """
import os
import psycopg, psycopg2.pool, sqlalchemy

engine = sqlalchemy.create_engine(os.environ["DATABASE_URL"], pool_size=1, max_overflow=0)
plain = psycopg.connect()
pool = psycopg2.pool.SimpleConnectionPool(1, 1, "")
"""
POOL_TESTS = """
import psycopg, pytest
from sqlalchemy import text
import app

leaked = []


def through_engine(sql):
    with app.engine.begin() as connection:
        connection.execute(text(sql))


def through_pool(sql):
    connection = app.pool.getconn()
    connection.cursor().execute(sql)
    connection.commit()
    app.pool.putconn(connection)


def leak(sql):
    leaked.append(psycopg.connect())
    leaked[-1].execute(sql)


def leak_asyncpg(sql):
    import asyncio, asyncpg

    loop = asyncio.new_event_loop()
    leaked.append((loop, loop.run_until_complete(asyncpg.connect())))
    loop.run_until_complete(leaked[-1][1].execute(sql))


DAMAGE = [
    (through_engine, "insert into users (name) values ('x')"),
    (through_engine, "select pg_advisory_lock(1)"),
    (through_engine, "set work_mem = '9MB'"),
    (through_engine, "alter table users add column age int"),
    (through_pool, "select pg_advisory_lock(1); create temporary table users (n int)"),
    (through_pool, "drop table users"),
    (through_pool, "create role reader; grant select on users to reader"),
    (through_pool, "alter database test set work_mem = '9MB'"),
    (app.plain.execute, "lock users; delete from users"),
    (leak, "select pg_advisory_lock(1); truncate users"),
    (leak_asyncpg, "begin; lock users"),
    (leak, "delete from users; prepare transaction 'left'"),
    (through_engine, "select 1"),
]
STATE = '''select (select json_agg(u)::text from users u), (select last_value from users_id_seq),
  current_setting('work_mem'), to_regrole('reader')::text,
  (select count(*) from pg_locks where locktype = 'advisory') + (select count(*) from pg_prepared_xacts)
  + (select count(*) from pg_stat_activity where state ~ 'in transaction')'''


@pytest.mark.parametrize("how, sql", DAMAGE)
def test_as_new(postgres_dsn, how, sql):
    new = ('[{"id":1,"name":"Zoë"}]', 1, "4MB", None, 0)
    with app.engine.begin() as connection:
        assert tuple(connection.execute(text(STATE)).one()) == new
    assert app.plain.execute(STATE).fetchone() == new
    app.plain.commit()
    through_pool("select name from users")
    how(sql)
"""


@pytest.fixture(scope="module")
def decoy(tmp_path_factory):
    with decoy_server(tmp_path_factory.mktemp("decoy")) as decoy:
        yield decoy


def test_pools_outlive_every_reset_and_the_decoy_is_spared(project, decoy):
    project.write(
        {
            "pyproject.toml": LAYER + 'schema = "schéma 1.sql"\nworkers = 1',
            "schéma 1.sql": b"\xef\xbb\xbf" + SCHEMA.replace("\n", "\r\n").encode(),
            "app.py": APP,
            "tests/postgres/test_pools.py": POOL_TESTS,
        }
    )
    deep = project.root / ("a long name " * 12).strip()
    deep.mkdir()
    env = decoy.address.variables() | {
        "DATABASE_URL": decoy.url().replace("postgresql", "postgresql+psycopg"),
        "PGHOSTADDR": "127.0.0.2",
        "PGOPTIONS": "-c work_mem=7MB",
        "TMPDIR": str(deep),
        "LANG": "xx_XX.missing",
    }
    run = project.nox("-s", "postgres", env=env)

    assert run.code == 0, run
    layer = run.layer("postgres")
    assert layer["counts"]["passed"] == 13 and layer["versions"]["postgres"]
    assert layer["details"]["postgres"]["encoding"] == "UTF8" and layer["details"]["postgres"]["locale"]
    assert decoy.is_pristine


def test_each_worker_has_a_server_before_the_project_is_imported(project):
    test = """
        import os, pathlib, psycopg

        ADDRESS = os.environ["DB_ADDRESS"]

        def test_fixed_names_do_not_clash(request):
            with psycopg.connect(os.environ["SHOP_DB"], autocommit=True) as connection:
                connection.execute("create role fixed")
                connection.execute("create database fixed")
                assert ADDRESS == f"127.0.0.1:{connection.info.port}/shop"
            pathlib.Path(f"port-{os.environ['POSTGRES_PORT']}").touch()
    """
    keys = """
workers = 2
url-env = "SHOP_DB"
postgres-database = "shop"
env = { DB_ADDRESS = "{postgres.host}:{postgres.port}/{postgres.database}" }
"""
    files = {f"tests/postgres/test_{n}.py": test for n in "ab"}
    run = project.write({"pyproject.toml": LAYER + keys, **files}).nox("-s", "postgres")

    assert run.code == 0, run
    assert len(list(project.root.glob("port-*"))) == 2


def test_django_runs_unedited(project):
    settings = """
        import os

        SECRET_KEY = "x"
        INSTALLED_APPS = ["django.contrib.contenttypes", "django.contrib.auth"]
        names = {"NAME": "DB", "USER": "USER", "PASSWORD": "PASSWORD", "HOST": "HOST", "PORT": "PORT"}
        DATABASES = {"default": {key: os.environ[f"POSTGRES_{name}"] for key, name in names.items()}}
        DATABASES["default"]["ENGINE"] = "django.db.backends.postgresql"
    """
    test = """
        import django, pytest

        django.setup()
        from django.contrib.auth.models import Permission, User

        @pytest.mark.parametrize("n", range(3))
        def test_user(postgres_dsn, n):
            assert User.objects.create(username="ann").id == 1
            assert Permission.objects.all().delete()[0] > 0
    """
    keys = """
migrate = ["python", "-m", "django", "migrate"]
env = { DJANGO_SETTINGS_MODULE = "settings" }
"""
    project.write({"pyproject.toml": LAYER + keys, "settings.py": settings, "tests/postgres/test_a.py": test})
    run = project.nox("-s", "postgres")
    assert run.code == 0, run


def test_a_command_layer_gets_a_database_and_other_layers_a_remedy(project):
    script = """
        import sys, psycopg

        for dsn in ("", sys.argv[1]):
            assert psycopg.connect(dsn).execute("select name from users").fetchall() == [("Zoë",)]
    """
    layers = f"""
        [tool.nox-layers.layers.script]
        command = [{json.dumps(sys.executable)}, "check.py", "{{postgres.url}}"]
        services = ["postgres"]
        schema = "schema.sql"
        postgres-database = "postgres"
    """
    test = "def test_it(postgres_dsn): pass"
    project.write(
        {"pyproject.toml": layers, "check.py": script, "schema.sql": SCHEMA, "tests/test_a.py": test}
    )
    run = project.nox("-s", "script", "unit")

    assert run.statuses == {"script": "passed", "unit": "failed"}, run
    assert 'services = ["postgres"]' in run.output
    assert "nox -s postgres" in project.run("pytest", "tests").output


def test_the_template_follows_what_migrate_reads(project):
    migrate = """
        import os, pathlib, psycopg
        import models

        with open("count", "a") as count:
            count.write("x")
        with psycopg.connect(os.environ["DATABASE_URL"]) as connection:
            connection.execute(models.TABLE)
            for file in sorted(pathlib.Path("migrations").iterdir()):
                connection.execute(file.read_text())
            connection.execute("insert into t values (%s)", [os.environ.get("EXTRA", 0)])
    """
    test = """
        import pathlib, psycopg

        def test_sum(postgres_dsn):
            with psycopg.connect(postgres_dsn) as connection:
                pathlib.Path("sum").write_text(str(connection.execute("select sum(n) from t").fetchone()[0]))
    """
    config = LAYER + 'migrate = ["python", "migrate.py"]\n'
    project.write(
        {
            "pyproject.toml": config,
            "migrate.py": migrate,
            "models.py": "TABLE = 'create table t (n int)'",
            "views.py": "",
            "migrations/1.sql": "insert into t values (1)",
            "tests/postgres/test_a.py": test,
        }
    )

    def after(files, **env):
        run = project.write(files).nox("-s", "postgres", env=env)
        assert run.code == 0, run
        return len((project.root / "count").read_text()), int((project.root / "sum").read_text())

    assert after({}) == (1, 1)
    assert after({"views.py": "edited = True", "notes.txt": ""}, UNREAD="1") == (1, 1)
    assert after({"migrations/1.sql": "insert into t values (2)"}) == (2, 2)
    assert after({"migrations/2.sql": "insert into t values (10)"}) == (3, 12)
    assert after({"models.py": "TABLE = 'create table t as select 100 n'"}) == (4, 112)
    assert after({}, EXTRA="1000") == (5, 1112)
    with tempfile.TemporaryDirectory(dir="/tmp") as readable:
        os.chmod(readable, 0o755)
        for program in programs.find().iterdir():
            Path(readable, program.name).write_text(f'#!/bin/sh\nexec "{program}" "$@"\n')
            Path(readable, program.name).chmod(0o755)
        assert after({}, NOX_LAYERS_POSTGRES_BIN=readable) == (6, 112)
        Path(readable, "postgres").touch()  # As an upgrade in place does.
        assert after({}, NOX_LAYERS_POSTGRES_BIN=readable) == (7, 112)
        assert (
            after({"pyproject.toml": config + "template-max-age = 0"}, NOX_LAYERS_POSTGRES_BIN=readable)[0]
            == 8
        )
    assert len(list(project.root.glob(".nox/layers/cache/postgres/*/*/data"))) == 1


def test_bad_input_fails_with_the_cause(project, decoy):
    import sqlite3

    sqlite3.connect(project.root / "dev.db").execute("create table t (n)").connection.close()
    scripts = {
        "broken": "import psycopg; psycopg.connect().execute('create tabel t ()')",
        "astray": "open('alembic.ini').read()",
        "decoy": f"import psycopg; psycopg.connect({decoy.url()!r}, autocommit=True).execute('drop table users')",
        "sqlite": "import sqlite3; sqlite3.connect('dev.db').execute('drop table t')",
    }
    keys = {name: f'migrate = ["python", "{name}.py"]' for name in scripts} | {
        "sql": 'schema = "bad.sql"',
        "utf16": 'schema = "utf16.sql"',
        "absent": 'schema = "absent.sql"',
        "locale": 'postgres-locale = "xx_XX"',
        "typo": 'env = { H = "{postgres.hots}" }',
    }
    layer = '[tool.nox-layers.layers.{}]\nservices = ["postgres"]\ncommand = ["python", "-V"]\n{}\n'
    project.write(
        {
            "pyproject.toml": "".join(layer.format(*item) for item in keys.items()),
            **{f"{name}.py": script for name, script in scripts.items()},
            "alembic.ini": "sqlalchemy.url = postgresql://elsewhere/dev",
            "bad.sql": "create table a ();\nselect missing;",
            "utf16.sql": SCHEMA.encode("utf-16"),
        }
    )
    run = project.nox("-s", *keys)

    causes = {
        "broken": 'syntax error at or near "tabel"',
        "astray": "untouched. It probably went to the address in alembic.ini",
        "decoy": "was refused",
        "sqlite": "dev.db, which is not the test's",
        "sql": 'bad.sql:2: ERROR:  column "missing" does not exist',
        "utf16": "is not UTF-8",
        "absent": "No such file",
        "locale": "xx_XX",
        "typo": "Did you mean 'host'?",
    }
    for name, cause in causes.items():
        assert run.layer(name)["status"] == "failed" and cause in run.layer(name)["reason"], run
    assert query(decoy.url(), "select * from users") == [("precious",)]
    assert not list(project.root.glob(".nox/layers/cache/postgres/*/*/"))


def test_no_postgres_at_all_is_gated(project):
    project.write({"tests/postgres/test_a.py": "def test_it(postgres_dsn): pass"})
    env = {"NOX_LAYERS_POSTGRES_BIN": "none", "PATH": os.path.dirname(sys.executable)}
    run = project.nox("-s", "postgres", env=env)

    assert run.code == 1 and run.layer("postgres")["status"] == "gated", run
    assert "nox -s bootstrap -- postgres" in run.layer("postgres")["remedy"]
    assert (
        "PostgreSQL is not installed. Run: "
        in project.nox("-s", "bootstrap", "--", "postgres", env=env).output
    )
