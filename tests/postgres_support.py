"""Servers that the PostgreSQL tests set up for themselves."""

import contextlib
import dataclasses
import os

import psycopg

from nox_layers.services.postgres import programs
from nox_layers.services.postgres.client import Spec
from nox_layers.services.postgres.server import Server

PASSWORD = "s3cret/p@ss"
LAYER = """
[tool.pytest.ini_options]
pythonpath = ["."]

[tool.nox-layers.layers.postgres]
paths = ["tests/postgres"]
"""
SCHEMA = """
create table users (id serial primary key, name text);
insert into users (name) values ('Zoë');
"""


def spec_for(folder, **changes):
    found = programs.find()
    assert found, "these tests need PostgreSQL's programs"
    spec = Spec(
        socket="",
        logs=str(folder),
        programs=str(found),
        dsn=None,
        user="postgres",
        password=None,
        database="test",
        encoding="UTF8",
        locale=None,
        settings={},
        migrate=None,
        schema=None,
        timeout=300,
        cwd=str(folder),
        env=dict(os.environ),
        unfilled=[],
        schemes={},
    )
    return dataclasses.replace(spec, **changes)


def query(dsn, sql):
    with psycopg.connect(dsn, autocommit=True) as connection:
        cursor = connection.execute(sql)
        return cursor.fetchall() if cursor.description else None


class Decoy:
    """Somebody's development server. Its database ``dev`` has one precious row.

    Of its roles, ``postgres`` may do anything, ``maker`` may create databases, and ``guest`` only schemas.
    """

    def __init__(self, folder, **settings):
        self._server = Server(spec_for(folder, database="dev", settings=settings), "decoy")
        self._server.initialise(PASSWORD)
        self.address = self._server.start(PASSWORD)
        query(self.url(database="postgres"), "create database dev")
        query(
            self.url(),
            f"""create role maker login createdb password '{PASSWORD}';
                create role guest login password '{PASSWORD}';
                grant create on database dev to guest;
                create table users(name text); insert into users values ('precious');
                grant all on users to maker; grant select on users to guest""",
        )
        self._pristine = self.contents()

    def url(self, user="postgres", **changes):
        return dataclasses.replace(self.address, user=user, **changes).url()

    def contents(self):
        listing = """select datname::text from pg_database union all select name from users
                     union all select nspname from pg_namespace where nspname !~ '^pg_'
                     union all select tablename from pg_tables where schemaname = 'public'"""
        return sorted(name for (name,) in query(self.url(), listing))

    @property
    def is_pristine(self):
        return self.contents() == self._pristine

    def close(self):
        self._server.close()


@contextlib.contextmanager
def decoy_server(folder, **settings):
    with contextlib.closing(Decoy(folder, **settings)) as decoy:
        yield decoy
