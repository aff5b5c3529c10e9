"""A fresh SQLite database for each test: our ``db`` beside the quickest one that projects write by hand."""

import sys

from measure import NOX, NOXFILE, WORK, Command, compare, write

MIGRATE = """
import os, sqlalchemy as sa
from alembic.migration import MigrationContext
from alembic.operations import Operations

def upgrade(path):
    engine = sa.create_engine(f"sqlite:///{path}")
    with engine.begin() as connection:
        connection.exec_driver_sql("PRAGMA synchronous = OFF")
        op = Operations(MigrationContext.configure(connection))
        for number in range(%d):
            op.create_table(f"t{number}", sa.Column("id", sa.Integer, primary_key=True), sa.Column("text", sa.Text))
    engine.dispose()

if __name__ == "__main__":
    upgrade(os.environ["DB_PATH"])
"""
TESTS = """
import pytest

@pytest.mark.parametrize("number", range(%d))
def test_write(db, number):
    db.execute("INSERT INTO t0 (text) VALUES ('x')")
    db.commit()
    assert db.execute("SELECT count(*) FROM t0").fetchone()[0] == 1
"""
BY_HAND = """
import shutil, sqlite3, pytest
from migrate import upgrade

@pytest.fixture(scope="session")
def template(tmp_path_factory):
    upgrade(path := tmp_path_factory.mktemp("template") / "db")
    return path

@pytest.fixture
def db(tmp_path, template):
    shutil.copyfile(template, tmp_path / "db")
    connection = sqlite3.connect(tmp_path / "db")
    connection.execute("PRAGMA synchronous = OFF")
    yield connection
    connection.close()
"""
KEYS = '[tool.nox-layers]\ndb-path-env = "DB_PATH"\nmigrate = ["python", "migrate.py"]\nworkers = 1\n'


def main():
    for tests, tables in ((200, 40), (2000, 40), (200, 400)):
        files = {"migrate.py": MIGRATE % tables, "test_db.py": TESTS % tests, "pytest.ini": ""}
        folder = WORK / "fixtures" / f"{tests}-{tables}"
        ours = write(folder / "ours", files | {"noxfile.py": NOXFILE, "pyproject.toml": KEYS})
        # No plugin of this environment is any part of the comparison.
        env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        commands = {"nox-layers": Command([*NOX, "--no-venv", "-s", "unit", "--", "-q"], ours, env)}
        theirs = write(folder / "theirs", files | {"conftest.py": BY_HAND})
        commands["pytest, copying a file"] = Command([sys.executable, "-m", "pytest", "-q"], theirs, env)
        compare(f"{tests} tests on {tables} tables", commands, rounds=3)
