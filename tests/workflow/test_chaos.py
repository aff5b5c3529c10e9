"""A few of the trials of ``nox -s bench -- chaos``."""

import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux hands us the orphans")
def test_runs_that_are_ended_at_random_leave_nothing_wrong(project):
    benchmarks = Path(__file__).parents[1] / "benchmarks"
    options = ["--signals", "4", "--cases", "changed", "install", "--hardships"]
    run = project.run(sys.executable, benchmarks, "chaos", *options)
    assert run.code == 0 and run.stdout.count("of 2 signals landed; 0 faults") == 2, run
