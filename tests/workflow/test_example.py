import example_shop


def test_the_shops_fast_layers_pass_and_spare_its_own_database(project):
    shop = example_shop.copy_into(project).write({"shop.db": b"the owner's own"})
    run = shop.nox(env={"DATABASE_URL": "sqlite:///shop.db"})
    assert run.code == 0, run
    unselected = dict.fromkeys(["postgres", "e2e", "live"], "not-selected")
    assert run.statuses == {"unit": "passed", "workflow": "passed", **unselected}
    assert (shop.root / "shop.db").read_bytes() == b"the owner's own"


def test_the_shops_groups_are_whole_and_its_live_layer_needs_a_key(project):
    shop = example_shop.copy_into(project)
    run = shop.nox("-s", "groups", "--", "check")
    assert run.code == 0, run
    run = shop.nox("-s", "live", env={"ANTHROPIC_API_KEY": ""})
    assert (run.code, "ANTHROPIC_API_KEY" in run.layer("live")["reason"]) == (1, True), run


def test_plain_pytest_never_passes_a_postgres_test_on_sqlite(project):
    run = example_shop.copy_into(project).run("pytest", "-q", "tests/postgres")
    assert "plain pytest starts no PostgreSQL" in run.stdout
    assert " passed" not in run.stdout, run
