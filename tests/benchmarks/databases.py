"""One test of each database fixture: the whole command cold and warm, and the test's own share."""

import re
import shutil

from measure import NOX, NOXFILE, WORK, Command, write

KEYS = """
[tool.nox-layers]
schema = "schema.sql"
workers = 1
layers.unit.paths = ["sqlite"]
layers.postgres.paths = ["postgres"]
"""
CHECKS = """
ROWS = "insert into t0 values (1, 'x')"
def test_check_fresh(migrations): migrations.check_fresh()
def test_check_replay(migrations): migrations.check_replay(ROWS)
def test_check_upgrade(migrations): migrations.check_upgrade("schema.sql", ROWS)
"""
FIXTURE = "def test_{0}_first({0}): pass\ndef test_{0}_next({0}): pass\n"


def main():
    for tables in (40, 400):
        folder = WORK / "databases" / str(tables)
        shutil.rmtree(folder, ignore_errors=True)
        table = "create table if not exists t{} (id int primary key, name text);\n"
        files = {
            "noxfile.py": NOXFILE,
            "pyproject.toml": KEYS,
            "schema.sql": "".join(map(table.format, range(tables))),
            "sqlite/test_sqlite.py": FIXTURE.format("db_path") + FIXTURE.format("db") + CHECKS,
            "postgres/test_postgres.py": FIXTURE.format("postgres_dsn") + CHECKS,
        }
        write(folder, files)
        for layer in ("unit", "postgres"):
            arguments = ["-s", layer, "--", "-q", "--durations=0", "--durations-min=0"]
            env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "TEST_POSTGRES_DSN": ""}
            command = Command([*NOX, "--no-venv", *arguments], folder, env)
            (cold, _), (warm, output) = command.run(), command.run()
            print(f"{tables} tables, {layer}: {cold:.2f} s cold, {warm:.2f} s warm")
            tests = {}
            for seconds, name in re.findall(r"([\d.]+)s \w+ +\S+::test_(\w+)", output):
                tests[name] = tests.get(name, 0) + float(seconds)
            print("  " + ", ".join(f"{name} {seconds:.2f} s" for name, seconds in sorted(tests.items())))
