import signal
import sys

import pytest

from harness import is_gone, wait_for

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and signals")
FINE = "@pytest.mark.parametrize('n', range(3))\ndef test_it(n): pass"


@posix
def test_a_fault_fails_one_test_and_the_rest_run(suite, two):
    suite.configure("test-timeout = '2s'").write(
        test_a="""
        import signal

        def test_before(): pass
        def test_exits():
            note("exits")
            os._exit(0)
        def test_between(): pass
        def test_segfaults(): os.kill(os.getpid(), signal.SIGSEGV)
        def test_after(): pass
        """,
        test_b="""
        import threading

        def test_stray_child():
            if (pid := os.fork()) == 0:
                assert 0
            assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 1

        def wait_for_ever(): time.sleep(600)
        def test_hangs(): wait_for_ever()

        def test_leaves_things():
            global unclosed
            unclosed = open("unclosed.txt", "w")
            unclosed.write("kept")
            threading.Thread(target=wait_for_ever, name="for-ever").start()
        """,
    )
    run = suite.run(*two, "--dist", "loadfile")
    assert suite.counts(run) == {"passed": 5, "failed": 3}, run
    failed = suite.failures(run)
    assert "exited with status 0" in failed["test_exits"] and len(suite.notes("exits")) == 1
    assert "Segmentation fault" in failed["test_segfaults"]
    assert "wait_for_ever" in failed["test_hangs"] and "test-timeout" in failed["test_hangs"]
    assert "for-ever" in run.stderr
    assert (suite.project.root / "unclosed.txt").read_text() == "kept"


@posix
@pytest.mark.parametrize("workers", ["1", "2"])
def test_a_test_that_ignores_its_timeout_is_ended_with_its_stack(suite, workers):
    stubborn = """
    import signal

    def test_stubborn():
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        time.sleep(600)
    """
    run = suite.configure("test-timeout = '1s'").write(test_a=stubborn).run("--workers", workers)
    assert run.code and "in test_stubborn" in run.output and "test-timeout" in run.output, run


def test_a_worker_that_fails_after_its_last_test_fails_the_run(suite, two):
    run = suite.write(test_a="import atexit\ndef test_it(): atexit.register(os._exit, 1)", test_b=FINE).run(
        *two
    )
    assert run.layer("unit")["status"] == "failed" and "status 1 after its last test" in run.output, run


def test_a_crash_in_the_last_serial_test_ends_the_run(suite, two):
    run = suite.write(test_a="@pytest.mark.serial\ndef test_it(): os._exit(3)").run(*two)
    assert suite.counts(run) == {"failed": 1}, run


def test_a_file_that_kills_its_process_on_import_is_named(suite):
    run = suite.write(test_a=FINE, test_b="os._exit(0)").run("--workers=2")
    assert run.layer("unit")["status"] == "incomplete" and "tests/test_b.py" in run.layer("unit")["reason"], (
        run
    )


def test_pytest_exit_leaves_the_run_incomplete(suite, two):
    run = suite.write(test_a="def test_it(): pytest.exit('enough', 0)", test_b=FINE).run(*two)
    assert run.layer("unit")["status"] == "incomplete", run


def test_a_conftest_that_raises_only_in_workers(suite):
    suite.write(conftest="assert not os.getenv('PYTEST_XDIST_WORKER'), 'no workers'", test_a=FINE)
    run = suite.run("--workers=2")
    assert run.layer("unit")["status"] == "failed" and "no workers" in run.output, run


def test_workers_that_collect_other_tests_are_an_error(suite):
    suite.write(test_a="@pytest.mark.parametrize('n', [1, os.getpid()])\ndef test_it(n): pass")
    run = suite.run("--workers=2", "--spawn")
    assert run.layer("unit")["status"] == "failed" and "collected different tests" in run.stderr, run


@posix
def test_restarts_are_capped(suite):
    crashing = "@pytest.mark.parametrize('n', range(9))\ndef test_it(n): os._exit(1)"
    run = suite.write(test_a=crashing).run("--workers=2", "--max-worker-restart=1")
    assert run.code and suite.counts(run)["not_run"] >= 6 and "--max-worker-restart" in run.stdout, run


@posix
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_no_worker_outlives_nox(suite, two, name):
    waiting = """
    @pytest.fixture
    def held():
        yield
        note("teardown")

    def test_it(held):
        note("start", os.getppid())
        time.sleep(600)
    """
    suite.write(test_a=waiting, test_b=waiting)
    nox = suite.project.start("-s", "unit", "--", *two)
    wait_for(lambda: len(suite.notes("start")) == 2)
    nox.send_signal(signal.Signals[name])
    run = suite.project.finish(nox)
    wait_for(lambda: all(map(is_gone, [*suite.processes("start"), *suite.values("start")])))
    assert run.code and len(suite.notes("teardown")) == (2 if name == "SIGINT" else 0), run


def test_one_process_ends_as_python_would(suite):
    suite.write(
        test_a="""
        import atexit, gc, weakref
        from concurrent.futures import ThreadPoolExecutor

        class Cycle: pass
        cycle = Cycle()
        cycle.itself = cycle
        pool = ThreadPoolExecutor()

        def test_what_collection_made_can_be_collected(monkeypatch):
            global cycle
            alive, cycle = weakref.ref(cycle), None
            with monkeypatch.context() as patch:
                patch.delattr(sys, "_getframe")
                gc.collect()
            assert alive() is None

        def test_leaves_things():
            global unclosed
            unclosed = open("unclosed.txt", "w")
            unclosed.write("kept")
            pool.submit(lambda: (time.sleep(0.3), note("end", "thread")))
            atexit.register(note, "end", "handler")
        """
    )
    run = suite.run()
    assert run.code == 0 and suite.values("end") == ["thread", "handler"], run
    assert (suite.project.root / "unclosed.txt").read_text() == "kept"


@posix
def test_ctrl_c_does_not_cut_our_own_clean_up_short(suite):
    module = """
        import signal
        from nox_layers.plugin import process

        def clean_up():
            os.kill(os.getpid(), signal.SIGINT)
            note("cleaned")

        def test_it():
            process.at_end(clean_up)
        """
    run = suite.write(test_a=module).run()
    assert suite.notes("cleaned") and "Traceback" not in run.output, run
