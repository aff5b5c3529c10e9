import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="workers fork only on Linux")
FINE = "@pytest.mark.parametrize('n', range(2))\ndef test_it(n): pass"
UNSAFE = {
    "a thread": "import threading\nthreading.Thread(target=time.sleep, args=[99], daemon=True).start()",
    "native thread": "import _thread\n_thread.start_new_thread(time.sleep, (99,))",
    "a socket": "import socket\nends = socket.socketpair()",
    "app.db open": "import sqlite3\ndb = sqlite3.connect('app.db')\ndb.execute('pragma user_version')",
    "conftest.py:4 read HOME": "import pathlib\nCACHE = pathlib.Path.home() / 'cache'",
    "read TMPDIR": "import tempfile\nFOLDER = tempfile.mkdtemp()",
    "conftest.py:3 read": "ENV = {name: value for name, value in os.environ.items() if name != 'CI'}",
    "config.workerinput": "def pytest_configure(config): hasattr(config, 'workerinput')",
    "pairs pytest_sessionstart": "def pytest_sessionstart(): pass\ndef pytest_unconfigure(): pass",
}


@pytest.mark.parametrize("reason", UNSAFE)
def test_what_a_fork_would_share_leads_to_spawning(suite, reason):
    run = suite.write(conftest=UNSAFE[reason], test_a=FINE).run("--workers", "2", "-q")
    assert run.code == 0 and suite.how(run)["mode"] == "spawn" and reason in run.stdout, run


def test_an_ordinary_suite_is_collected_once_and_forked(suite):
    reading = """
    import conftest

    def test_it():
        note("home", os.path.expanduser("~"))
        assert conftest.data.read() == "some data"
    """
    library = "import os\ndef read(): return {name.lower(): value for name, value in os.environ.items()}"
    suite.project.write({"data.txt": "some data", "site-packages/settings.py": library})
    suite.write(
        conftest="""
        import logging, subprocess, tempfile, hypothesis, requests
        note("imported")
        logging.getLogger().addHandler(logging.FileHandler("tests.log"))
        subprocess.run([sys.executable, "-V"], check=True)
        hypothesis.settings.register_profile("few", max_examples=3)
        with tempfile.TemporaryDirectory(): pass
        sys.path.append("site-packages")
        __import__("settings").read()
        OURS = {name: value for name, value in os.environ.items() if name.startswith("APP_")}
        data = open("data.txt")
        """,
        test_a=reading,
        test_b=reading,
    )
    run = suite.run("--workers", "2")
    assert run.code == 0 and suite.how(run)["mode"] == "fork", run
    assert len(suite.notes("imported")) == 1 and len(set(suite.values("home"))) == 2
    assert f"random seed {suite.how(run)['random_seed']}" in run.stdout


def test_workers_that_were_spawned_last_time_start_early_until_there_is_no_need(suite):
    waiting = """
    import socket
    ends = socket.socketpair()
    note("collecting")
    # The main process gets past this only if a worker is collecting at the same time.
    while os.getenv("WAIT") and open("notes.jsonl").read().count("collecting") < 2:
        time.sleep(0.01)
    """
    suite.configure("workers = 2\ntimeout = '2m'").write(test_a=FINE, test_b=waiting)
    assert suite.run().code == 0
    early = suite.run(env={"WAIT": "1"})
    assert early.code == 0 and suite.how(early)["reason"] == "collection left a socket open", early

    broken = suite.write(test_b="assert 0").run()
    assert suite.counts(broken) == {"failed": 1, "not_run": 2}, broken
    suite.write(test_b="")
    assert [suite.how(suite.run())["mode"] for _ in range(2)] == ["spawn", "fork"]
