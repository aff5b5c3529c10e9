from nox_layers.evidence.runs import RUNS_KEPT, Run


def test_only_our_own_ended_runs_are_pruned(tmp_path):
    (theirs := tmp_path / "layers/runs/0-mine").mkdir(parents=True)
    live, *ended = sorted(
        (Run.begin(tmp_path, tmp_path / "layers", str) for _ in range(RUNS_KEPT + 3)),
        key=lambda run: run.name,
    )
    for run in ended:
        run.publish([], final=True)
        run.end()
    assert set(theirs.parent.iterdir()) == {theirs, live.folder, *(run.folder for run in ended[2:])}
    live.publish([], final=True)
    live.end()
    assert not live.folder.exists()
