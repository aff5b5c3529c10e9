"""A fresh database for each test, against pytest-postgresql cloning its template."""

import argparse
import json
import os
import shutil
import statistics
import time

import psutil
from measure import NOX, NOXFILE, WORK, Command, compare, write
from suites import layer_python

from nox_layers.services.postgres import programs

PYPROJECT = """
[dependency-groups]
test = ["psycopg[binary]", "pytest", "pytest-postgresql"]

[tool.nox-layers.layers.postgres]
paths = ["tests"]
schema = "schema.sql"
args = ["-q", "-p", "no:pytest_postgresql"]
workers = 1
"""
PYTHON = []
CONFTEST = """
import json, os, time
import psycopg, pytest

starts = []


@pytest.fixture
def connection(request):
    if os.environ.get("PEER"):
        yield request.getfixturevalue("postgresql")
    else:
        with psycopg.connect(request.getfixturevalue("postgres_dsn")) as connection:
            yield connection


def pytest_runtest_logstart():
    starts.append(time.perf_counter())


def pytest_terminal_summary(terminalreporter):
    # From the second test's start to the last one's, which leaves out starting and stopping the server.
    terminalreporter.write_line("EACH " + json.dumps((starts[-1] - starts[1]) / (len(starts) - 2)))
"""
TEST = """
import pytest


@pytest.mark.parametrize("n", range({tests}))
def test_write_and_read(connection, n):
    parent, child = n % {tables} // 2 * 2, n % {tables} // 2 * 2 + 1
    (key,) = connection.execute(f"insert into t{{parent}} (name) values ('a') returning id").fetchone()
    connection.execute(f"insert into t{{child}} (name, parent) values ('b', %s)", [key])
    connection.commit()
    assert connection.execute(f"select id, parent from t{{child}}").fetchall() == [(1, 1)]
"""
# pytest-postgresql cannot run as root.
AS_NOBODY = "import os, sys; os.setgid(65534); os.setuid(65534); os.execv(sys.argv[1], sys.argv[1:])"


def project(tables, tests):
    schema = "".join(
        f"create table t{n} (id serial primary key, name text not null, made timestamptz default now(),"
        f" parent int references t{max(n - 1, 0)});\n"
        for n in range(tables)
    )
    files = {
        "pyproject.toml": PYPROJECT + "".join(PYTHON),
        "noxfile.py": NOXFILE,
        "schema.sql": schema,
        "tests/conftest.py": CONFTEST,
    }
    test = TEST.format(tests=tests, tables=tables)
    return write(WORK / "postgres" / f"{tables}-{tests}", {**files, "tests/test_rows.py": test})


def ours(folder):
    return Command([*NOX, "-s", "postgres"], folder, {"TEST_POSTGRES_DSN": ""})


def peer(folder, strategy):
    python = layer_python(folder, "postgres")
    options = [
        f"--postgresql-exec={programs.find() / 'pg_ctl'}",
        "--postgresql-load=schema.sql",
        f"--postgresql-create-strategy={strategy}",
        "--postgresql-postgres-options=-c fsync=off -c synchronous_commit=off -c full_page_writes=off",
    ]
    prefix = [python, "-c", AS_NOBODY] if os.geteuid() == 0 else []
    command = [*prefix, python, "-m", "pytest", "-q", "-p", "no:cacheprovider", "tests", *options]
    return Command(command, folder, {"PEER": "1", "USER": "peer", "LOGNAME": "peer", "HOME": "/nonexistent"})


class Recorded:
    """Keeps each run's time for one test."""

    def __init__(self, command):
        self.command, self.each = command, []

    def run(self, watch=None):
        seconds, output = self.command.run(watch)
        if not watch:
            self.each.append(json.loads(output.partition("EACH ")[2].split()[0]))
        return seconds, output


def side_by_side(tables, tests, rounds, strategies):
    folder = project(tables, tests)
    commands = {"nox-layers": Recorded(ours(folder))}
    commands["nox-layers"].command.run()
    commands |= {f"peer, {strategy}": Recorded(peer(folder, strategy)) for strategy in strategies}
    compare(
        f"{tests} tests, {tables} tables, whole command", commands, rounds=rounds, warm_up=0, memory=False
    )
    each = {name: statistics.median(command.each) for name, command in commands.items()}
    for name, seconds in each.items():
        print(
            f"  {name:24}{seconds * 1000:8.2f} ms a test  {seconds / each['nox-layers']:.1f} times our time"
        )


def over_time(tests):
    """pytest itself keeps something for each test, so only the broker and the server are counted."""
    samples = []

    def sample(process):
        try:
            found = psutil.Process(process.pid).children(recursive=True)
            living = [p for p in found if p.status() != psutil.STATUS_ZOMBIE]
            (broker,) = [p for p in living if "nox_layers.services.postgres.broker" in p.cmdline()]
            servers = [p for p in broker.children() if p.name() == "postgres"]
            memory = sum(p.memory_full_info().pss for p in [broker, *broker.children(recursive=True)])
            disk = sum(
                os.path.getsize(f"{d}/{f}") for d, _, files in os.walk(servers[0].cwd()) for f in files
            )
            samples.append((memory / 2**20, disk / 2**20))
        except (psutil.Error, OSError, ValueError, IndexError):
            pass
        time.sleep(0.2)

    command = ours(project(40, tests))
    command.run(sample)
    print(f"{tests} tests, the broker and its server")
    for part in range(5):
        fifth = samples[len(samples) * part // 5 : len(samples) * (part + 1) // 5]
        memory, disk = map(max, zip(*fifth, strict=True))
        print(f"  fifth {part + 1}: peak memory {memory:4.0f} MiB, disk {disk:4.0f} MiB")


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--long", type=int, default=10_000, help="tests in the run that watches memory and disk"
    )
    parser.add_argument("--python", help="for both sides; under root, one that the user nobody may run")
    options = parser.parse_args()
    shutil.rmtree(WORK / "postgres", ignore_errors=True)
    if options.python:
        PYTHON.append(f"python = {json.dumps(options.python)}\n")
    version = Command([programs.find() / "postgres", "--version"], None).run()[1].split()[2]
    print("PostgreSQL", version)
    # The peer can copy files only from 18 on.
    side_by_side(40, 200, options.rounds, ["wal_log", "file_copy"] if version >= "18" else ["wal_log"])
    side_by_side(400, 200, options.rounds, [])
    if options.long:
        over_time(options.long)
