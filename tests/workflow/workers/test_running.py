import os
import shlex
import subprocess
import sys
from xml.etree import ElementTree

import pytest

MANY = """
@pytest.mark.parametrize("n", range({count}))
def test_it(n, request):
    note("ran", request.node.nodeid)
"""
SOCKET_SERVER = """
import contextlib, sys
from execnet.gateway_base import get_execmodel
from execnet.script import socketserver

socketserver.execmodel = get_execmodel("thread")
listener = socketserver.bind_and_listen("127.0.0.1:0", socketserver.execmodel)
print(listener.getsockname()[1], file=sys.stderr, flush=True)
socketserver.startserver(listener)
"""


def test_workers_look_like_xdists_and_keep_its_rules(suite, two):
    suite.configure(addopts="--strict-markers -W error -p no:asyncio -o junit_family=xunit1").write(
        conftest="""
        import atexit, logging
        logging.getLogger("app").addHandler(logging.StreamHandler())
        atexit.register(note, "exit")

        @pytest.fixture(autouse=True)
        def span(request, worker_id, tmp_path):
            assert worker_id == os.environ["PYTEST_XDIST_WORKER"] and worker_id in str(tmp_path)
            started = time.monotonic()
            yield
            note("span", [request.node.name, worker_id, started, time.monotonic()])
        """,
        test_a="""
        import logging, random

        @pytest.mark.parametrize("word", {"a", "b", "c", "d"})
        def test_a(word):
            note("draw", random.random())
            time.sleep(0.05)

        @pytest.mark.xdist_group("g")
        def test_group_1(): pass

        @pytest.mark.serial
        def test_serial(): time.sleep(0.2)

        def test_fails(record_property, record_testsuite_property):
            record_property("answer", __import__("decimal").Decimal(42))
            record_testsuite_property("origin", "here")
            print("printed by test_fails")
            logging.getLogger("app").error("logged by test_fails")
            assert [1] == [2], "\\udcff"
        """,
        test_b="""
        import random

        @pytest.fixture(scope="module", autouse=True)
        def wide(): note("wide")

        @pytest.mark.parametrize("n", range(4))
        def test_b(n):
            note("draw", random.random())
            time.sleep(0.05)

        def test_skips(): pytest.skip("not today")

        @pytest.mark.xfail
        def test_known(): assert 0
        """,
        test_c="""
        import warnings

        @pytest.mark.xdist_group("g")
        def test_group_2(): pass

        def test_subtests(subtests):
            for n in range(2):
                with subtests.test(n=n):
                    assert n

        @pytest.mark.filterwarnings("default")
        def test_warns(): warnings.warn("from a worker")
        """,
    )
    run = suite.run(*two, "--junitxml=junit.xml")
    assert suite.counts(run) == {"passed": 12, "failed": 2, "skipped": 2}, run
    assert suite.how(run)["mode"] == ("spawn" if "--spawn" in two else "fork")
    message = suite.failures(run)["test_fails"]
    assert (
        "assert [1] == [2]" in message and "printed by" in message and "stderr call ---\nlogged by" in message
    )
    assert "UserWarning: from a worker" in run.stdout and "contains 1 failed subtest" in run.stdout
    spans = {name: rest for name, *rest in suite.values("span")}
    assert {worker for worker, _, _ in spans.values()} == {"gw0", "gw1"}
    assert spans["test_group_1"][0] == spans["test_group_2"][0]
    _, start, end = spans.pop("test_serial")
    assert not [name for name, (_, a, b) in spans.items() if a < end and start < b]
    assert len(suite.notes("wide")) == 1
    assert len(set(suite.values("draw"))) == 8
    assert len(suite.processes("exit")) == 3
    cases = {
        case.get("name"): case
        for case in ElementTree.parse(suite.project.root / "junit.xml").iter("testcase")
    }
    assert len(cases) == 16 and cases["test_fails"].find("properties/property").get("value") == "42"

    assert (
        "--spawn" in two
        or "origin" in (suite.project.root / "junit.xml").read_text().partition("<testcase")[0]
    )

    again = suite.run(*two, "--lf")
    assert suite.counts(again) == {"failed": 2}, again


def test_maxfail_stops_every_worker(suite, two):
    slow = """
    from pathlib import Path

    @pytest.mark.parametrize("n", range(20))
    def test_it(n):
        note("start")
        if __name__ == "test_a":
            while Path("notes.jsonl").read_text().count("start") < 2:
                time.sleep(0.01)
            assert 0
        while "teardown" not in Path("notes.jsonl").read_text():
            time.sleep(0.01)
    """
    session = """
    @pytest.fixture(scope="session", autouse=True)
    def shared():
        yield
        note("teardown")
    """
    run = suite.write(conftest=session, test_a=slow, test_b=slow).run(*two, "-x")
    assert suite.counts(run) == {"passed": 1, "failed": 1, "not_run": 38}, run
    assert run.layer("unit")["status"] == "failed" and "stopping after 1 failures" in run.stdout
    assert len(suite.notes("start")) == len(suite.notes("teardown")) == len(suite.processes("teardown")) == 2


@pytest.mark.parametrize(
    ("keys", "addopts", "args", "count", "reason"),
    [
        ("", "", [], 1, "too little"),
        ("workers = 3", "", [], 3, None),
        ("workers = 3", "", ["-s"], 1, "-s"),
        ("workers = 3", "", ["--pdb"], 1, "--pdb"),
        ("workers = 3", "-n 2 --dist loadgroup", [], 2, None),
        ("", "-n 2", ["--workers", "1"], 1, None),
    ],
)
def test_the_number_of_workers(suite, keys, addopts, args, count, reason):
    run = suite.configure(keys, addopts).write(test_a=MANY.format(count=3)).run(*args)
    assert suite.counts(run) == {"passed": 3} and suite.how(run)["count"] == count, run
    assert len(suite.processes("ran")) == count
    assert reason is None or reason in suite.how(run)["reason"]


@pytest.mark.parametrize(
    ("args", "form"),
    [
        (["--workers", "0"], "from 1 to"),
        (["--shard", "4/3"], "I/N"),
        (["--shuffle-seed", "soon"], "whole number"),
    ],
)
def test_bad_arguments_get_the_valid_form(suite, args, form):
    run = suite.write(test_a=MANY.format(count=1)).run(*args)
    assert run.code and form in run.stderr and "Traceback" not in run.output, run
    assert not suite.notes("ran")


def test_shards_run_every_test_once(suite):
    words = "@pytest.mark.parametrize('word', set('abcdefgh'))\ndef test_it(word): note('ran', word)"
    suite.write(test_a=words, test_b=MANY.format(count=3), test_c=MANY.format(count=1))
    ran, shards = [], []
    for index in (1, 2, 3):
        run = suite.run("--shard", f"{index}/3", env={"PYTHONHASHSEED": str(index)})
        assert run.code == 0 and suite.notes("ran"), run
        ran += suite.values("ran")
        shards.append(run.layer("unit")["details"]["shard"])
    assert len(ran) == len(set(ran)) == 12
    assert shards == [{**shards[0], "index": index, "count": 3, "total": 12} for index in (1, 2, 3)]


def test_a_shuffled_failure_prints_the_command_that_repeats_it(suite):
    def orders():
        ran = suite.notes("ran")
        return sorted([each["value"] for each in ran if each["pid"] == pid] for pid in suite.processes("ran"))

    suite.write(
        **{f"test_{name}": MANY.format(count=2) for name in "abcdefg"}, test_z="def test_z(): assert 0"
    )
    run = suite.run("--shuffle-seed", "7", "--workers", "2")
    first = orders()
    assert any(order != sorted(order) for order in first), run
    command = shlex.split(run.stderr.partition("repeat this order: ")[2].splitlines()[0])
    assert command[:4] == ["nox", "-s", "unit", "--"]
    suite.run(*command[4:])
    assert orders() == first


def test_remote_workers_pass_through(suite, tmp_path):
    suite.write(test_a=MANY.format(count=4))
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, "-c", SOCKET_SERVER], cwd=tmp_path, env=suite.project.env, **pipes
    ) as server:
        try:
            spec = f"socket=127.0.0.1:{int(server.stderr.readline())}//chdir={suite.project.root}"
            run = suite.run("--dist", "load", "--tx", spec)
        finally:
            server.kill()
    assert run.code == 0 and suite.counts(run) == {"passed": 4}, run
    assert suite.processes("ran") == {server.pid}

    gone = suite.run("--dist", "load", "--tx", spec)
    assert gone.layer("unit")["status"] == "failed" and "--tx" in gone.layer("unit")["reason"], gone


def test_pytest_benchmarks_warning_in_a_worker_is_no_error(suite):
    suite.configure(addopts="-W error::RuntimeWarning").write(
        conftest="""
            import warnings

            def pytest_configure():
                if os.environ.get("PYTEST_XDIST_WORKER"):
                    warnings.warn("Benchmarks are automatically disabled because of xdist", RuntimeWarning)
        """,
        test_a="def test_a(): pass",
        test_b="def test_b(): pass",
    )
    run = suite.run("--workers", "2", "--spawn")
    assert (run.code, suite.how(run)["mode"]) == (0, "spawn"), run


def test_a_worker_has_the_main_processs_arguments_and_main_module(suite, two):
    look = 'def test_it(): note("main", [sys.argv[0], sys.argv[-1], sys.modules["__main__"].__file__])'
    run = suite.write(test_a=look, test_b=look).run(*two, "-q")
    assert run.code == 0, run
    assert {(*words, os.path.basename(file)) for *words, file in suite.values("main")} == {
        ("pytest", "-q", "__main__.py")
    }


@pytest.mark.parametrize("count", [1, 2])
def test_a_project_that_gives_n_can_need_its_worker_id_on_import(suite, count):
    module = """
        NUMBER = int(os.getenv("PYTEST_XDIST_WORKER")[2:])
        note("import", NUMBER)

        def test_it():
            assert os.environ["PYTEST_XDIST_WORKER"] == f"gw{NUMBER}"
        """
    run = suite.configure(addopts=f"-n {count}").write(test_a=module, test_b=module).run()
    assert suite.counts(run) == {"passed": 2}, run
    # No two processes imported it under one id.
    assert len(set(suite.values("import"))) == len(suite.processes("import"))
