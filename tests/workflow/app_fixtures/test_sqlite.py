import shutil
import sqlite3
from contextlib import closing

import pytest

from nox_layers.plugin.sqlite.file import SqliteFile

KEYS = """
    [tool.pytest.ini_options]
    pythonpath = ["."]
    filterwarnings = ["error"]
    asyncio_default_fixture_loop_scope = "function"
    [tool.nox-layers]
    db-path-env = "DB_PATH"
"""
SCHEMA = "CREATE TABLE notes (id INTEGER PRIMARY KEY AUTOINCREMENT, text);\n"
SCHEMA += "INSERT INTO notes (text) VALUES ('grüß');\n"

# Each test checks that it starts afresh, and then leaves its own kind of mess.
MESSES = """
    import os, sqlite3, threading
    import pytest

    PATH = os.environ["DB_PATH"]
    POOLED = sqlite3.connect(PATH)
    KEPT = []

    def leave_open_in_a_thread(path):
        def work():
            KEPT.append(sqlite3.connect(path))
            KEPT[-1].execute("DELETE FROM notes")
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()

    @pytest.fixture(autouse=True)
    def is_fresh(db, db_path):
        assert str(db_path) == PATH == os.environ["DB_PATH"]
        assert [dict(row) for row in db.execute("SELECT * FROM notes")] == [{"id": 1, "text": "grüß"}]
        assert [tuple(row) for row in db.execute("SELECT * FROM sqlite_sequence")] == [("notes", 1)]
        assert db.execute("SELECT count(*) FROM sqlite_master").fetchone()[0] == 2
        assert db.execute("PRAGMA user_version").fetchone()[0] == 0

    @pytest.mark.parametrize("script", [
        "INSERT INTO notes (text) VALUES ('more')",
        "DROP TABLE notes; CREATE TABLE other (x); PRAGMA user_version = 7",
        "BEGIN; DELETE FROM notes",
        "PRAGMA journal_mode = WAL; DELETE FROM notes",
        "BEGIN; DELETE FROM notes",
        "SELECT 1",
    ])
    def test_a_connection_from_import_time_keeps_working(script):
        assert POOLED.execute("SELECT count(*) FROM notes").fetchall() == [(1,)]
        POOLED.executescript(script)

    @pytest.mark.parametrize("mess", [
        leave_open_in_a_thread, os.remove, lambda path: path.write_bytes(b"no database" * 500), str,
    ])
    def test_worse(mess, db, db_path):
        POOLED.close()
        db.close()
        mess(db_path)
"""


@pytest.fixture
def decoy(project):
    """A development database, which must end as it began."""
    path = project.root / "dev.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(SCHEMA)
    before = path.read_bytes()
    project.env["DB_PATH"] = str(path)
    yield path
    assert path.read_bytes() == before


def test_each_test_starts_afresh_under_nox_and_under_plain_pytest(project, decoy):
    as_windows_saves_it = SCHEMA.replace("\n", "\r\n").encode("utf-8-sig")
    project.write(
        {
            "pyproject.toml": KEYS + '    schema = "the schéma.sql"\n    workers = 1',
            "the schéma.sql": as_windows_saves_it,
            "tests/test_messes.py": MESSES,
        }
    )
    run = project.nox("-s", "unit")
    assert (run.code, run.layer("unit")["counts"]["passed"]) == (0, 10), run
    run = project.run("pytest", "-q")
    assert (run.code, "10 passed" in run.stdout) == (0, True), run


def test_each_worker_has_a_file_of_its_own_which_goes_with_it(project):
    test = """
        import os
        def test_it(db, db_path):
            assert os.environ["URL"] == f"sqlite+aiosqlite:///{db_path}"
            db.execute("CREATE TABLE mine (x)")
            with open("paths.txt", "a") as file:
                print(os.getpid(), db_path, file=file)
    """
    keys = KEYS + '    workers = 2\n    env = { URL = "sqlite+aiosqlite:///{db_path}" }'
    project.write({"pyproject.toml": keys, **{f"tests/test_{name}.py": test for name in "abcd"}})
    run = project.nox("-s", "unit")
    assert run.code == 0, run
    paths = dict(line.split() for line in (project.root / "paths.txt").read_text().splitlines())
    assert len(set(paths.values())) == len(paths)
    assert not any((project.root / path).parent.exists() for path in paths.values())


def test_code_that_ignores_the_variable_cannot_reach_the_development_database(project, decoy):
    wipe = "import sqlite3\nsqlite3.connect('dev.db').executescript('DROP TABLE notes')\n"
    layers = """
        other-databases = ["cache.db"]
        [tool.nox-layers.layers.migrated]
        paths = ["tests/migrated"]
        migrate = ["python", "wipe.py"]
        [tool.nox-layers.layers.early]
        paths = ["tests/early"]
    """
    project.write(
        {
            "pyproject.toml": KEYS + layers,
            "wipe.py": wipe,
            "tests/migrated/test_a.py": "def test_it(db): pass",
            "tests/early/test_b.py": """
                import sqlite3
                GLOBAL = sqlite3.connect("dev.db")
                def test_it(db): GLOBAL.executescript("DROP TABLE notes")
            """,
            "tests/test_c.py": """
                import sqlite3
                def test_wipe(db): import wipe
                def test_what_is_allowed(db, tmp_path):
                    for name in ("file:dev.db?mode=ro", "cache.db", tmp_path / "own.db", ":memory:"):
                        sqlite3.connect(name, uri=True).close()
            """,
        }
    )
    run = project.nox("-s", "fast")
    for name in ("unit", "migrated", "early"):
        (failure,) = run.layer(name)["failures"]
        assert f"refused {decoy}" in failure["message"], run
    assert run.layer("unit")["counts"]["passed"] == 1


def test_a_database_that_cannot_be_built_says_why(project):
    cases = {
        "failing": (
            'db-path-env = "D"\nmigrate = ["python", "-c", "exit(\'no such revision\')"]',
            "no such revision",
        ),
        "idle": ('db-path-env = "D"\nmigrate = ["python", "-c", ""]', "so it went to another one"),
        "blind": ('migrate = ["python", "-c", "open(\'ran\', \'w\')"]', "name the variable that it reads"),
        "absent": ('schema = "none.sql"', "cannot read"),
        "broken": ('schema = "broken.sql"', 'broken.sql failed: near "TABEL"'),
    }
    tables = [
        f'[tool.nox-layers.layers.{name}]\npaths = ["{name}"]\n{keys}' for name, (keys, _) in cases.items()
    ]
    project.write({"pyproject.toml": "\n".join(tables), "broken.sql": "CREATE TABEL t (x)"})
    project.write({f"{name}/test_{name}.py": "def test_it(db): pass" for name in cases})
    run = project.nox("-s", *cases)
    for name, (_, words) in cases.items():
        assert words in run.layer(name)["failures"][0]["message"], run
    assert "UserError" not in run.output
    assert not (project.root / "ran").exists()


def test_migrate_runs_once_and_again_only_when_what_it_read_changes(project):
    keys = """
        migrate = ["python", "migrate.py"]
        workers = 2
        [tool.nox-layers.layers.script]
        command = ["python", "-c", "import sqlite3; sqlite3.connect('{db_path}').execute('SELECT * FROM b')"]
    """
    migrate = """
        import os, pathlib, sqlite3
        db = sqlite3.connect(os.environ["DB_PATH"])
        db.execute("PRAGMA journal_mode = WAL")
        for file in pathlib.Path("steps").iterdir():
            db.executescript(file.read_text())
        with open("runs.log", "a") as runs:
            runs.write("x")
    """
    test = """
        import os, sqlite3
        sqlite3.connect(os.environ["DB_PATH"]).close()
        def test_it(db): db.execute("SELECT * FROM a")
    """
    project.write({"pyproject.toml": KEYS + keys, "migrate.py": migrate, "steps/1.sql": "CREATE TABLE a (x)"})
    project.write({f"tests/test_{name}.py": test for name in "ab"})

    def outcome():
        return project.nox("-s", "unit").statuses["unit"], len((project.root / "runs.log").read_text())

    assert outcome() == ("passed", 1)
    assert outcome() == ("passed", 1)
    project.write({"steps/1.sql": "CREATE TABLE b (x)"})
    assert outcome() == ("failed", 2)
    project.write({"steps/2.sql": "CREATE TABLE a (x)"})
    assert outcome() == ("passed", 3)
    run = project.nox("-s", "script")
    assert run.code == 0, run


def test_changed_runs_the_tests_of_a_database_whose_migration_changed(project):
    migrate = "import os, sqlite3, step\nsqlite3.connect(os.environ['DB_PATH']).executescript(step.SQL)"
    project.write(
        {
            "pyproject.toml": KEYS + '    migrate = ["python", "migrate.py"]',
            "migrate.py": migrate,
            "step.py": "SQL = 'CREATE TABLE a (x)'",
            "tests/test_a.py": "def test_it(db): db.execute('SELECT * FROM a')",
        }
    )
    project.nox("-s", "unit")  # So that `changed` finds the file already migrated.
    assert project.nox("-s", "changed").statuses["unit"] == "passed"
    assert project.nox("-s", "changed").statuses["unit"] == "unaffected"
    project.write({"step.py": "SQL = 'CREATE TABLE other (x)'"})
    assert project.nox("-s", "changed").statuses["unit"] == "failed"


@pytest.mark.parametrize("mode", ["delete", "wal"])
def test_an_overwritten_file_is_new_to_a_connection_that_has_read_it(tmp_path, mode):
    live, fresh = tmp_path / "live", tmp_path / "fresh"
    with closing(sqlite3.connect(fresh)) as connection:
        connection.executescript(SCHEMA)
    shutil.copyfile(fresh, live)
    file = SqliteFile(live, fresh)
    for change in ("UPDATE notes SET text = 'other'", "ALTER TABLE notes ADD more; VACUUM") * 2:
        with closing(sqlite3.connect(live)) as pooled:
            pooled.executescript(f"PRAGMA journal_mode = {mode}; {change}; SELECT * FROM notes")
            assert file.overwrite() == (mode == "delete")
            if mode == "delete":
                assert pooled.execute("SELECT * FROM notes").fetchall() == [(1, "grüß")]
        assert file.overwrite()
        with closing(sqlite3.connect(live)) as new:
            state = "SELECT * FROM notes, pragma_journal_mode, pragma_integrity_check"
            assert new.execute(state).fetchall() == [(1, "grüß", "delete", "ok")]


def test_a_database_that_a_test_copied_over_ours_does_not_reach_the_next(project):
    tests = """
        import pytest

        @pytest.mark.parametrize("again", range(3))
        def test_it(db_path, again):
            content = db_path.read_bytes()
            assert b"as seeded" in content
            # With the same change counter, which is all that an open connection looks at.
            db_path.write_bytes(content.replace(b"as seeded", b"different"))
    """
    schema = "CREATE TABLE t (x); INSERT INTO t VALUES ('as seeded');"
    keys = '[tool.nox-layers]\nschema = "schema.sql"'
    run = project.write({"pyproject.toml": keys, "schema.sql": schema, "test_it.py": tests}).run(
        "pytest", "-q"
    )
    assert (run.code, "3 passed" in run.stdout) == (0, True), run


WIPE = "import sqlite3\nsqlite3.connect('dev.db').executescript('DROP TABLE notes')\n"


def test_seed_and_serve_cannot_reach_the_development_database(project, decoy):
    serve = 'serve = ["python", "-m", "http.server", "-b", "127.0.0.1", "{port}"]\n'
    layers = {
        "ignored": serve + 'seed = ["python", "wipe.py"]\nsqlite-url-env = "URL"\npaths = ["tests/ignored"]',
        "removed": serve + 'seed = ["python", "-c", "import os; os.remove(\'dev.db\')"]\ncommand = ["true"]',
        "served": 'serve = ["python", "wipe.py"]\ncommand = ["true"]',
        "obeys": serve + 'seed = ["python", "fill.py", "{db_path}", "cache.db"]\ncommand = ["python", "-V"]',
    }
    keys = '[tool.nox-layers]\nservices = ["server"]\nother-databases = ["cache.db"]\n'
    keys += "".join(f"[tool.nox-layers.layers.{name}]\n{text}\n" for name, text in layers.items())
    project.write(
        {
            "pyproject.toml": keys,
            "wipe.py": WIPE,
            "fill.py": "import sqlite3, sys\nfor name in sys.argv[1:]: sqlite3.connect(name)",
            "tests/ignored/test_a.py": "def test_it(): pass",
        }
    )
    project.git("init", "-q")
    project.git("add", "dev.db")  # Which gives it to the tests, but not to these.
    run = project.nox("-s", *layers)
    assert run.layer("obeys")["status"] == "passed", run
    for name in ("ignored", "removed", "served"):
        assert run.layer(name)["status"] == "failed" and "nox-layers refused" in str(run.layer(name)), run


def test_tests_write_only_to_the_databases_that_are_theirs(project, decoy):
    for name in ("left_over_test.db", "committed.db", "cache.db", "latest.db"):
        shutil.copy(decoy, project.root / name)
    tests = """
        import os, shutil, sqlite3, subprocess, sys
        import pytest

        @pytest.mark.parametrize("name", ["dev.db", "latest.db"])
        @pytest.mark.parametrize("harm", [
            sqlite3.connect,
            os.remove,
            lambda name: os.replace("wipe.py", name),
            lambda name: shutil.copy("wipe.py", name),
        ])
        def test_refused(harm, name):
            with pytest.raises(PermissionError, match="nox-layers refused"):
                harm(name)

        @pytest.mark.parametrize("env", [None, {}])
        def test_child(env):
            child = subprocess.run([sys.executable, "wipe.py"], env=env, capture_output=True)
            assert b"nox-layers refused" in child.stderr

        def test_allowed(tmp_path):
            for name in ("left_over_test.db", "committed.db", "cache.db", "new.db", "file:dev.db?mode=ro"):
                sqlite3.connect(name, uri=True).close()
            shutil.copy("dev.db", tmp_path)
            shutil.rmtree(tmp_path)
    """
    keys = KEYS + '    other-databases = ["cache.db"]'
    project.write({"pyproject.toml": keys, "wipe.py": WIPE, "tests/test_a.py": tests})
    project.git("init", "-q")
    project.git("add", "committed.db")
    run = project.nox("-s", "unit")
    assert (run.code, run.layer("unit")["counts"]["passed"]) == (0, 11), run

    # A layer that gets no database from us has only the project's, as under pytest.
    plain = "import sqlite3\ndef test_it(): sqlite3.connect('latest.db').close()"
    run = project.write({"pyproject.toml": "", "tests/test_a.py": plain}).nox("-s", "unit")
    assert run.code == 0, run
