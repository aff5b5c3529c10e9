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
    suite.project.write({"data.txt": "some data"})
    suite.write(
        conftest="""
        import logging, subprocess, tempfile, hypothesis, requests
        note("imported")
        logging.getLogger().addHandler(logging.FileHandler("tests.log"))
        subprocess.run([sys.executable, "-V"], check=True)
        hypothesis.settings.register_profile("few", max_examples=3)
        with tempfile.TemporaryDirectory(): pass
        data = open("data.txt")
        """,
        test_a=reading,
        test_b=reading,
    )
    run = suite.run("--workers", "2")
    assert run.code == 0 and suite.how(run)["mode"] == "fork", run
    assert len(suite.notes("imported")) == 1 and len(set(suite.values("home"))) == 2
    assert f"random seed {suite.how(run)['random_seed']}" in run.stdout
