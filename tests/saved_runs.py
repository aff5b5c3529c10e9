"""Runs as they are saved under .nox/layers, made without running anything."""

import json

import msgspec

from nox_layers import protocol
from nox_layers.evidence import records
from nox_layers.evidence.saved import SavedRun

STARTED = 1_800_000_000
#: Markup, CI commands and control characters, as a test may print them.
AWKWARD = (
    '</script><img src=x onerror="document.title=1"> ]]> & \x00\x1b[31mred\x1b[0m\n'
    "```\n| # @someone\n::warning::x 100%"
)


def result(name, outcome="passed", message="", started=0.0, seconds=0.01, worker="gw0"):
    return records.TestResult(name, outcome, STARTED + started, seconds, worker, message)


def many_results(count):
    """One in a hundred is skipped, and one in five hundred fails."""
    for number in range(count):
        outcome = "failed" if number % 500 == 7 else "skipped" if number % 100 == 9 else "passed"
        message = {
            "failed": f">   assert total == {number}\nE   assert 0 == {number}\n" * 20,
            "skipped": "no GPU",
        }
        name = f"tests/unit/test_part_{number // 50}.py::test_case[{number}]"
        yield result(name, outcome, message.get(outcome, ""), number // 4 * 0.01, worker=f"gw{number % 4}")


def layer(output, name, tests=(), files=None, **fields):
    """A record, with its results and other ``files`` saved under ``output``."""
    tests, folder = list(tests), output / "runs" / "1" / name
    folder.mkdir(parents=True)
    events = [["selected", [test.id for test in tests]]]
    events += [["result", *msgspec.structs.astuple(test)] for test in tests if test.outcome != "not_run"]
    (folder / protocol.RESULTS).write_text(
        "".join(json.dumps(event) + "\n" for event in [*events, ["end", 0]])
    )
    for file, content in (files or {}).items():
        (folder / file).write_bytes(content)
    counts = records.Counts(
        *(sum(test.outcome == kind for test in tests) for kind in records.Counts.__struct_fields__)
    )
    defaults = {
        "status": "failed" if counts.failed else "passed",
        "layer": name,
        "started": min((test.started for test in tests), default=0),
        "seconds": max((test.started + test.seconds - tests[0].started for test in tests), default=0),
        "failures": [test for test in tests if test.outcome == "failed"],
        "slowest": sorted(tests, key=lambda test: -test.seconds)[:5],
    }
    return records.Record(name=name, counts=counts, folder=name, **defaults | fields)


def save(output, layers, **fields):
    reasons = [
        f"{record.name} {record.status}" for record in layers if record.status in ("failed", "incomplete")
    ]
    defaults = {
        "verdict": "failed" if reasons else "passed",
        "reasons": reasons,
        "command": ["nox", "-s", "full"],
        "platform": "linux",
        "revision": "a" * 40,
        "dirty": False,
    }
    report = records.Report(layers=layers, folder="runs/1", started=STARTED, **defaults | fields)
    output.mkdir(parents=True, exist_ok=True)
    (output / "report.json").write_bytes(msgspec.json.encode(report))
    return SavedRun(output, report)
