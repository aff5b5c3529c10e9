"""The app server, as a service of a layer with no browser."""

import http.server
import json
import os
import re
import sys
import threading

import pytest

from harness import is_gone, wait_for
from nox_layers.services.postgres import programs

APP = """
    import atexit, http.server, json, os, sys

    hits = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path == "/exit":
                os._exit(3)
            hits.append(self.path)
            self.send_response(404 if self.path == "/absent" else 200)
            self.end_headers()
            facts = {"pid": os.getpid(), "args": sys.argv[1:], "env": dict(os.environ), "hits": hits}
            self.wfile.write(json.dumps(facts).encode())

        def do_POST(self):
            hits.clear()
            self.send_response(204)
            self.end_headers()

    atexit.register(lambda: open(f"ended-{os.getpid()}", "w").close())
    open(f"started-{os.getpid()}", "w").close()
    http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""
CONFTEST = """
    import json, urllib.request, pytest

    @pytest.fixture
    def get(app_url):
        def get(path="/"):
            with urllib.request.urlopen(app_url + path) as response:
                return json.load(response)
        return get
"""
TWO_TESTS = "def test_one(get): get()\ndef test_two(get): get()\n"


def served(project, keys, tests=TWO_TESTS, app=APP, services=("server",)):
    layer = f'[tool.nox-layers.layers.api]\npaths = ["tests"]\nservices = {json.dumps(services)}\n{keys}'
    files = {
        "pyproject.toml": layer,
        "app.py": app,
        "tests/conftest.py": CONFTEST,
        "tests/test_api.py": tests,
    }
    return project.write(files)


def pids(project, event):
    return {int(path.name.partition("-")[2]) for path in project.root.glob(f"{event}-*")}


def test_each_worker_has_its_own(project):
    keys = """
        workers = 2
        serve = ["python", "app.py", "{port}", "{ports.first}", "{ports.last}", "{work_dir}", "{db_path}"]
    """
    tests = """
        import json, os, time, pytest

        @pytest.mark.parametrize("turn", [1, 2])
        def test_it(get, app_url, turn):
            facts = get()
            assert facts["env"]["APP_URL"] == os.environ["APP_URL"] == app_url
            with open(f"facts-{turn}", "w") as file:
                json.dump([*facts["args"], facts["env"]["HOME"]], file)
            while not os.path.exists(f"facts-{3 - turn}"):
                time.sleep(0.01)
    """
    run = served(project, keys + 'timeout = "2m"', tests).nox("-s", "api")
    assert run.code == 0, run
    first, second = (json.loads((project.root / f"facts-{turn}").read_text()) for turn in (1, 2))
    assert not set(first) & set(second)
    assert [int(port) - int(first[0]) for port in first[:3]] == [0, 1, 10]
    assert not any(map(os.path.exists, first[3:]))
    assert pids(project, "ended") == pids(project, "started") != set()


def test_restarts_and_resets(project):
    tests = """
        import pytest

        def test_restart(get, app_server):
            before = get()
            app_server.restart(env={"MODE": "b at {port}"}, args=["--fast"])
            after = get("/marked")
            assert after["pid"] != before["pid"]
            assert (after["env"]["MODE"], after["args"]) == (f"b at {app_server.port}", ["--fast"])
            assert "GET /marked" in app_server.log()

        def test_as_usual_again(get, app_server):
            facts = get("/usual")
            assert ("MODE" in facts["env"], facts["args"], facts["hits"]) == (False, [], ["/usual"])
            assert "/marked" not in app_server.log()

        def test_reset_url(get):
            assert get()["hits"] == ["/"]

        class TestWider:
            @pytest.fixture(scope="class", autouse=True)
            @classmethod
            def other(cls, app_server):
                app_server.restart(env={"MODE": "c"})

            @pytest.mark.parametrize("turn", [1, 2])
            def test_holds(self, get, turn):
                assert get()["env"]["MODE"] == "c"

        def test_it_exits(get, app_server):
            assert "MODE" not in get()["env"]
            with pytest.raises(OSError):
                get("/exit")
            while app_server.app.running:
                pass

        def test_it_is_back(get):
            get()
    """
    keys = 'workers = 1\nserve = ["python", "app.py"]\nreset-url = "/reset"\nready = "/"'
    run = served(project, keys, tests).nox("-s", "api")
    assert run.code == 0, run
    assert "ended during this test" in run.output


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("""serve = ["python", "-c", "print('no such table'); exit(3)"]""", ["status 3", "no such table"]),
        (
            'serve = ["python", "app.py"]\nready = "/absent"\nready-timeout = "4s"',
            ["answered 404", "GET /absent"],
        ),
        ("""serve = ["python", "app.py"]\nseed = ["python", "-c", "1 / 0"]""", ["seed", "ZeroDivisionError"]),
        ('serve = ["no-such-server"]', ["cannot run 'no-such-server'"]),
    ],
    ids=["exits", "never-ready", "seed-fails", "absent"],
)
def test_a_broken_server_fails_the_layer_once(project, keys, words):
    run = served(project, keys).nox("-s", "api")
    record = run.layer("api")
    assert (run.code, record["status"], record["counts"]["passed"]) == (1, "failed", 0), run
    assert record["counts"]["failed"] == 1
    assert words[0] in record["reason"] and words[-1] in run.output
    assert all(map(is_gone, pids(project, "started")))


def test_a_healthy_stranger_on_our_port_is_never_tested(project):
    app = "import os, time\nopen(f'port-{os.environ[\"PORT\"]}', 'w').close()\ntime.sleep(600)"
    nox = served(project, 'workers = 1\nserve = ["python", "app.py"]\nready = "/"', app=app).start(
        "-s", "api"
    )
    requests = []

    class Healthy(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *args):
            requests.append(self.path)

    with http.server.HTTPServer(("127.0.0.1", *wait_for(lambda: pids(project, "port"))), Healthy) as stranger:
        threading.Thread(target=stranger.serve_forever, daemon=True).start()
        run = project.finish(nox)
        stranger.shutdown()
    assert run.code != 0 and "another program listens there" in run.output, run
    assert not requests


@pytest.mark.skipif(sys.platform != "linux", reason="needs sh and setsid")
@pytest.mark.parametrize("shell", ["python app.py; true", "setsid python app.py &"])
def test_a_server_behind_a_shell_is_ended_gently(project, shell):
    # A background job ignores Ctrl-C, so it is SIGTERM that ends that one.
    app = "\n    import signal\n    signal.signal(signal.SIGTERM, lambda *_: exit())" + APP
    run = served(project, f'serve = ["sh", "-c", "{shell}"]', app=app).nox("-s", "api")
    assert run.code == 0, run
    assert pids(project, "ended") == pids(project, "started") != set()


# As nginx and Redis do, it keeps neither its parent, its session nor its environment.
DAEMON = """
    import os, sys
    if not sys.argv[1:]:
        if os.fork() or os.setsid() or os.fork():
            os._exit(0)
        os.execve(sys.executable, [sys.executable, __file__, "daemon"], {"PORT": os.environ["PORT"]})
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can follow such a daemon")
def test_a_daemon_and_what_a_test_detached_end_after_kill_9(project):
    tests = """
        import subprocess, time

        def test_it(get):
            get()
            stray = subprocess.Popen(["sleep", "600"], start_new_session=True)
            open(f"stray-{stray.pid}", "w").close()
            time.sleep(600)
    """
    nox = served(project, 'serve = ["python", "app.py"]', tests, DAEMON + APP).start("-s", "api")
    wait_for(lambda: pids(project, "stray") or nox.poll() is not None)
    nox.kill()
    run = project.finish(nox)
    assert pids(project, "stray"), run
    wait_for(lambda: all(map(is_gone, pids(project, "started") | pids(project, "stray"))), 20)
    assert pids(project, "ended") == pids(project, "started")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can follow such a daemon")
def test_a_start_that_fails_takes_its_daemon_along(project):
    serve = """serve = ["sh", "-c", "python app.py; until ls started-*; do sleep 0.05; done; exit 3"]"""
    app = DAEMON + APP.replace('int(os.environ["PORT"])', "0")
    run = served(project, serve, app=app).nox("-s", "api")
    assert "status 3" in run.layer("api")["reason"], run
    assert all(map(is_gone, pids(project, "started")))


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_a_deaf_server_that_floods_is_drained_and_ended(project):
    app = """
    import signal, threading, time
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)

    def flood():
        for _ in range(40):
            print("x" * 2**20)
        open("flooded", "w").close()

    threading.Thread(target=flood).start()
    """
    tests = """
        import os, time

        def test_it(get, app_server):
            while not os.path.exists("flooded") or app_server.app.log.path.stat().st_size > 2**24:
                time.sleep(0.05)
            get("/last")
            assert False
    """
    run = served(project, 'workers = 1\ntimeout = "2m"\nserve = ["python", "app.py"]', tests, app + APP).nox(
        "-s", "api"
    )
    (log,) = project.root.rglob("server-log.txt")
    assert log.stat().st_size < 1.1 * 2**20 and "GET /last" in log.read_text(), run
    assert all(map(is_gone, pids(project, "started")))


def test_a_secret_that_the_server_logs_is_in_no_file(project):
    tests = "import os\ndef test_it(get): assert not get('/?key=' + os.environ['SHOP_GATE'])"
    served(project, 'serve = ["python", "app.py"]\nneeds-env = ["SHOP_GATE"]', tests)
    run = project.nox("-s", "api", env={"SHOP_GATE": "dummy-gate-value"})
    assert "GET /?key=[hidden" in next(project.root.rglob("server-log.txt")).read_text(), run
    kept = [path for path in (project.root / ".nox").rglob("*") if path.is_file()]
    assert not [path for path in kept if b"dummy-gate-value" in path.read_bytes()]


def test_a_command_layer_gets_a_server(project):
    fetch = "import sys, urllib.request as u; print(u.urlopen(sys.argv[1]).status, 'from the app')"
    layer = f"""
        [tool.nox-layers.layers.web]
        services = ["server"]
        serve = ["python", "app.py"]
        command = ["python", "-c", "{fetch}", "{{app_url}}"]
    """
    run = project.write({"pyproject.toml": layer, "app.py": APP}).nox("-s", "web")
    assert run.code == 0 and "200 from the app" in run.output, run
    assert pids(project, "ended") == pids(project, "started")


@pytest.mark.skipif(programs.find() is None, reason="needs PostgreSQL")
def test_postgres_returns_to_its_seeded_state(project):
    keys = """
        workers = 1
        serve = ["python", "app.py"]
        seed = ["python", "seed.py", "{app_url}"]
    """
    seed = """
        import sys, urllib.request, psycopg
        urllib.request.urlopen(sys.argv[1]).close()
        with psycopg.connect() as connection:
            connection.execute("CREATE TABLE notes AS SELECT 'seeded' AS text")
    """
    tests = """
        import psycopg, pytest

        @pytest.mark.parametrize("turn", [1, 2])
        def test_it(get, turn):
            env = get()["env"]
            with psycopg.connect(host=env["PGHOST"], port=env["PGPORT"]) as connection:
                assert connection.execute("SELECT text FROM notes").fetchall() == [("seeded",)]
                connection.execute("INSERT INTO notes VALUES ('left')")
    """
    served(project, keys, tests, services=["postgres", "server"]).write({"seed.py": seed})
    run = project.nox("-s", "api")
    assert run.code == 0, run


def test_code_that_only_the_server_or_the_seed_runs_is_covered_and_traced(project):
    app = """
        import http.server, os, sums

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                self.send_response(200)
                self.end_headers()
                self.wfile.write(b"%d" % sums.add(1, os.path.getsize(os.environ["DATA"])))

        http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
    """
    keys = """
        workers = 1
        serve = ["python", "app.py"]
        seed = ["python", "seed.py"]
        env = { DATA = "{work_dir}/data" }
    """
    seed = "import os, pathlib\npathlib.Path(os.environ['DATA']).write_text('ab')\n"
    right = {"sums.py": "def add(a, b):\n    return a + b\n", "seed.py": seed}
    tests = "def test_one(get): assert get() == 3\ndef test_two(get): assert get() == 3\n"
    run = served(project, keys, tests, app).write(right).nox("-s", "coverage")
    assert re.search(r"sums.py +2 +0\b", run.output), run

    for wrong in (
        {"sums.py": "def add(a, b):\n    return a * b * 1\n"},
        {"seed.py": seed.replace("'ab'", "'abc'")},
    ):
        assert project.write(right).nox("-s", "changed").code == 0
        assert project.nox("-s", "changed").statuses["api"] == "unaffected"
        run = project.write(wrong).nox("-s", "changed")
        assert run.layer("api")["counts"]["failed"] == 2, run


def test_sqlite_is_migrated_before_the_seed_and_shared_with_the_fixtures(project):
    keys = """
        workers = 1
        serve = ["python", "app.py"]
        migrate = ["python", "sql.py", "CREATE TABLE notes (text)"]
        seed = ["python", "sql.py", "INSERT INTO notes VALUES ('seeded')"]
        db-path-env = "NOTES"
    """
    sql = "import os, sqlite3, sys\nsqlite3.connect(os.environ['NOTES']).executescript(sys.argv[1])"
    tests = """
        import pytest

        @pytest.mark.parametrize("turn", [1, 2])
        def test_it(get, db, db_path, turn):
            assert get()["env"]["NOTES"] == str(db_path)
            assert [row["text"] for row in db.execute("SELECT text FROM notes")] == ["seeded"]
            db.executescript("DROP TABLE notes")
    """
    run = served(project, keys, tests).write({"sql.py": sql}).nox("-s", "api")
    assert run.code == 0, run
