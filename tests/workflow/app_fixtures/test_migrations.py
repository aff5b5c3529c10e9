import migration_cases


def test_the_checks_on_sqlite(project):
    keys = '[tool.nox-layers]\nmigrate = ["python", "migrate.py"]\ndb-path-env = "DATABASE"\nworkers = 1'
    run = project.write({"pyproject.toml": keys, **migration_cases.FILES}).nox("-s", "unit")
    assert (run.code, run.layer("unit")["counts"]["passed"]) == (0, migration_cases.COUNT), run
