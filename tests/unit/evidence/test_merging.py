import pytest

from nox_layers.config.model import Layer, LayerKeys
from nox_layers.evidence.matrix import ci_jobs
from nox_layers.evidence.merging import Merge
from nox_layers.evidence.records import Record
from nox_layers.evidence.runs import Run
from nox_layers.plan.model import Job
from saved_runs import layer, result, save


@pytest.fixture
def job(tmp_path):
    def job(folder, tests, shard=None, total=3, digest="d", **report):
        output = tmp_path / "jobs" / folder
        details = (
            {"shard": {"index": shard[0], "count": shard[1], "total": total, "digest": digest}}
            if shard
            else {}
        )
        record = layer(output, "unit", map(result, tests), details=details, versions={"pytest": "9"})
        save(output, [record, Record(name="live", status="not-selected")], **report)
        return output

    return job


@pytest.fixture
def faults(tmp_path):
    def faults(**keys):
        unit = Job(layer=Layer(name="unit", keys=LayerKeys(**keys), folder=tmp_path))
        run = Run.begin(tmp_path, tmp_path / "merged", str)
        records = Merge([tmp_path / "jobs"]).save(run, ci_jobs(unit))
        found = [f"{record.name}: {record.reason}" for record in records if record.status != "passed"]
        assert run.publish([], final=True).verdict == ("failed" if found else "passed")
        return "\n".join(found)

    return faults


def test_shards_and_platforms_add_up(job, faults):
    job("1", "ab", (1, 2))
    job("2", "c", (2, 2))
    assert faults(ci_shards=2) == ""
    assert faults(ci_platforms=["linux", "windows"]) == "unit on windows: the job's results are missing"
    job("3", "abc", platform="win32")
    assert faults(ci_platforms=["linux", "windows"]) == ""


@pytest.mark.parametrize(
    ("second", "said"),
    [
        ({"tests": "bc", "shard": (2, 2)}, "unit: b ran twice"),
        ({"tests": "c", "shard": (1, 2)}, "unit: it ran twice"),
        ({"tests": "c", "shard": (2, 3)}, "do not fit: 1/2, 2/3"),
        ({"tests": "", "shard": (2, 2)}, "ran 2 of 3 tests"),
        ({"tests": "c", "shard": (2, 2), "digest": "other"}, "collected different tests"),
        ({"tests": "c", "shard": (2, 2), "revision": "b" * 40}, "mixed revisions"),
        (
            {"tests": "c", "shard": (2, 2), "verdict": "failed", "reasons": ["the run has not ended"]},
            "not ended",
        ),
        ({"tests": "c", "shard": (2, 2), "version": 2}, "newer than ours"),
        ({"tests": "c", "shard": ("two", 2)}, "damaged"),
        ({"tests": "c", "shard": (2, 2), "details": {"merged": []}}, "itself a merge"),
        (None, "shard 2/2 are missing"),
    ],
)
def test_anything_but_each_test_once_on_one_revision_fails(job, faults, second, said):
    job("1", "ab", (1, 2))
    if second:
        job("2", **second)
    assert said in faults(ci_shards=2)


@pytest.mark.parametrize("name", ["report.json", "runs/1/unit/results.jsonl"])
@pytest.mark.parametrize("damage", [lambda data: data[:-20], lambda data: b'{"other": 1}\n5\n'])
def test_a_damaged_file_is_named(job, faults, name, damage):
    file = job("only", "abc") / name
    file.write_bytes(damage(file.read_bytes()))
    assert "only" in faults()


def test_a_job_that_ran_a_second_process_keeps_the_files_of_both(tmp_path):
    output = tmp_path / "job"
    record = layer(output, "unit/serial", [result("a")])
    record.name = "unit"
    (output / "runs/1/unit/server.log").touch()
    save(output, [record])
    run = Run.begin(tmp_path, tmp_path / "merged", str)
    [copy] = Merge([output]).save(run, [])
    assert (run.folder / copy.folder / "results.jsonl").exists() and (run.folder / "unit/server.log").exists()
