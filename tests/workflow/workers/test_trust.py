import pytest

from nox_layers.system.sizing import usable_cpus

pytestmark = pytest.mark.skipif(usable_cpus() < 2, reason="needs two CPUs")
SLOW = """
@pytest.fixture(scope="module")
def whole_file(): pass

@pytest.mark.parametrize("n", range(4))
def test_it(n, whole_file): time.sleep(0.04)
"""
STRICT = {"NOX_LAYERS_STRICT": "1"}


def test_a_suite_that_passes_only_serially_is_green_and_stays_serial(suite):
    suite.write(
        test_a=SLOW + "def test_prepares(): sys.prepared = True",
        test_b=SLOW + "def test_relies(): assert sys.prepared",
    )
    run = suite.run()
    layer = run.layer("unit")
    assert (
        run.code == 0 and layer["status"] == "passed-serially" and "test_b.py::test_relies" in layer["reason"]
    ), run
    assert suite.counts(run) == {"passed": 10}

    later = suite.run()
    assert later.layer("unit")["status"] == "passed" and "test_relies" in suite.how(later)["reason"], later

    decided = suite.configure("workers = 2").run()
    assert decided.layer("unit")["status"] == "failed" and len(decided.layer("unit")["commands"]) == 1, (
        decided
    )


def test_trust_is_earned_by_the_whole_layer_and_ends_second_runs(suite):
    suite.write(test_a=SLOW, test_b=SLOW + "def test_flaky(): note('tried'); assert not os.getenv('FAIL')")
    assert suite.how(suite.run("-k", "test_it"))["count"] == 2
    assert suite.how(suite.run(env=STRICT))["count"] == 1

    failing = suite.run(env={"FAIL": "1"})
    assert failing.layer("unit")["status"] == "failed" and len(suite.notes("tried")) == 2, failing

    assert suite.how(suite.run())["count"] == 2
    assert suite.how(suite.run(env=STRICT))["count"] == 2
    failing = suite.run(env={"FAIL": "1"})
    assert failing.layer("unit")["status"] == "failed" and len(suite.notes("tried")) == 1, failing
