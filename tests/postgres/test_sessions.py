"""A connection that outlives a test keeps the app's own set-up, and nothing that the test did to it."""

import sys
from unittest import mock

from nox_layers.plugin.postgres.connections import Connections
from nox_layers.services.postgres.client import SETTLE
from postgres_support import LAYER, SCHEMA

APP = """
import asyncio, os
import asyncpg, django, psycopg, psycopg2, psycopg_pool
from django.conf import settings

SET_UP = "set timezone = 'Asia/Tokyo'; set shop.region = 'east'; select choose_tenant(); listen own"
names = {"NAME": "DB", "USER": "USER", "PASSWORD": "PASSWORD", "HOST": "HOST", "PORT": "PORT"}
database = {key: os.environ[f"POSTGRES_{name}"] for key, name in names.items()}
settings.configure(DATABASES={"default": database | {"ENGINE": "django.db.backends.postgresql"}})
django.setup()
from django.db import connection as lazy
from django.db.backends.signals import connection_created

loop = asyncio.new_event_loop()
plain, old = psycopg.connect(), psycopg2.connect("")
asynchronous = loop.run_until_complete(psycopg.AsyncConnection.connect(autocommit=True))
other = loop.run_until_complete(asyncpg.connect())


def through(connection):
    def run(sql):
        with connection.cursor() as cursor:
            cursor.execute(sql)
            row = cursor.description and cursor.fetchone()
        connection.commit()
        return row

    return run


async def through_psycopg(sql, connection=asynchronous):
    cursor = await connection.execute(sql)
    return cursor.description and await cursor.fetchone()


WAYS = {
    "psycopg": through(plain),
    "psycopg2": through(old),
    "async": lambda sql: loop.run_until_complete(through_psycopg(sql)),
    "asyncpg": lambda sql: loop.run_until_complete((other.execute if ";" in sql else other.fetchrow)(sql)),
}
for run in WAYS.values():
    run(SET_UP)


def set_up(connection, **_):
    connection.connection.execute(SET_UP)


connection_created.connect(set_up)
WAYS["django"] = through(lazy)


async def configure(connection):
    await connection.execute(SET_UP)


# These connect in the first test that uses them.
options = {"min_size": 1, "open": False, "kwargs": {"autocommit": True}}
pool = psycopg_pool.ConnectionPool(configure=lambda connection: connection.execute(SET_UP), **options)
async_pool = psycopg_pool.AsyncConnectionPool(configure=configure, **options)


def through_pool(sql):
    pool.open()
    with pool.connection() as connection:
        return through(connection)(sql)


async def through_async_pool(sql):
    await async_pool.open()
    async with async_pool.connection() as connection:
        return await through_psycopg(sql, connection)


WAYS |= {"pool": through_pool, "async pool": lambda sql: loop.run_until_complete(through_async_pool(sql))}
"""
TESTS = """
import psycopg, pytest
from app import WAYS

STATE = '''select current_setting('timezone'), current_setting('shop.region'), current_setting('shop.tenant'),
  coalesce(current_setting('shop.admin', true), ''), current_setting('work_mem'), user::text,
  (select string_agg(name, ',') from pg_listening_channels() name),
  (select count(*) from pg_cursors where is_holdable), (select name from users)'''
DAMAGE = '''set timezone = 'UTC'; set shop.region = 'west'; set shop.tenant = 2; set shop.admin = on;
  set work_mem = '9MB'; unlisten own; listen more; declare c cursor with hold for select 1;
  create temporary table users (name text); set role pg_read_all_data'''


@pytest.mark.parametrize("again", range(3))
@pytest.mark.parametrize("way", WAYS)
def test_as_the_app_set_it_up(postgres_dsn, way, again):
    assert tuple(WAYS[way](STATE)) == ("Asia/Tokyo", "east", "1", "", "4MB", "postgres", "own", 0, "Zoë")
    WAYS[way](DAMAGE)


@pytest.fixture(scope="class")
def wider():
    WAYS["psycopg"]("set work_mem = '7MB'")
    with psycopg.connect(autocommit=True) as connection:
        connection.execute("set work_mem = '8MB'")
        yield connection


@pytest.mark.parametrize("again", range(2))
class TestWhatAWiderFixtureSets:
    def test_stays(self, wider, postgres_dsn, again):
        assert WAYS["psycopg"]("show work_mem") == ("7MB",)
        assert wider.execute("show work_mem").fetchone() == ("8MB",)
        WAYS["psycopg"]("reset all")
        wider.execute("reset all")
"""
FUNCTION = "create function choose_tenant() returns text return set_config('shop.tenant', '1', false);"


def test_what_a_test_does_to_a_session_is_undone(project):
    project.write(
        {
            "pyproject.toml": LAYER + 'schema = "schema.sql"\nworkers = 1',
            "schema.sql": SCHEMA + FUNCTION,
            "app.py": APP,
            "tests/postgres/test_a.py": TESTS,
        }
    )
    run = project.nox("-s", "postgres")
    assert (run.code, run.layer("postgres")["counts"]["passed"]) == (0, 23), run


def test_a_driver_that_the_suite_has_replaced_is_left_alone(monkeypatch):
    for name, stand_in in {"psycopg": None, "asyncpg": mock.Mock(), "psycopg2.extensions": None}.items():
        monkeypatch.setitem(sys.modules, name, stand_in)
    monkeypatch.delitem(sys.modules, "django.db", raising=False)
    with Connections(1, []).tidying(after_test=False) as tidy:
        assert tidy({"1": SETTLE}) == []
