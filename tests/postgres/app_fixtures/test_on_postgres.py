import example_shop
import migration_cases

APP = """
    import os, psycopg

    def app(environ, start_response):
        with psycopg.connect(os.environ["DATABASE"]) as connection:
            connection.execute("INSERT INTO notes (id) VALUES (1)")
        start_response("204 No Content", [])
        return []
"""
TESTS = """
    import sys
    import pytest
    from sqlalchemy import text

    @pytest.fixture(params=["asyncpg", "psycopg"])
    def driver(request, monkeypatch):
        if request.param == "psycopg":
            monkeypatch.setitem(sys.modules, "asyncpg", None)
        return request.param

    @pytest.mark.asyncio
    async def test_one_fresh_database(driver, async_client, async_engine, async_db_session):
        await async_client.post("/")
        assert async_engine.driver == driver
        assert await async_db_session.scalar(text("SELECT count(*) FROM notes")) == 1

    def test_db_is_not_silently_another_database(request):
        with pytest.raises(pytest.fail.Exception, match="use postgres_dsn"):
            request.getfixturevalue("db")
"""


def test_the_app_fixtures_and_the_migration_checks(project):
    keys = """
        [tool.nox-layers.layers.postgres]
        paths = ["tests"]
        app = "notes:app"
        migrate = ["python", "migrate.py"]
        url-env = "DATABASE"
        workers = 1
    """
    project.write(
        {"pyproject.toml": keys, "notes.py": APP, "tests/test_app.py": TESTS, **migration_cases.FILES}
    )
    run = project.nox("-s", "postgres")
    assert (run.code, run.layer("postgres")["counts"]["passed"]) == (0, migration_cases.COUNT + 3), run


def test_the_example_shop(project):
    run = example_shop.copy_into(project).nox("-s", "postgres")
    assert (run.code, run.statuses["postgres"]) == (0, "passed"), run
