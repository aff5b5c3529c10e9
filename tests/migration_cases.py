"""A project whose migrations go wrong in each way that the checks must catch, on either database."""

# The variable holds a URL for PostgreSQL, and a path for SQLite.
MIGRATE = """
    import os
    address = os.environ["DATABASE"]
    driver = __import__("psycopg" if "://" in address else "sqlite3")
    with driver.connect(address) as connection:
        connection.execute("CREATE TABLE IF NOT EXISTS notes (id integer, text text, stars real)")
        for statement in filter(None, os.environ.get("ALSO", "").split(";")):
            connection.execute(statement.replace("UNIQUE_NAME", "i" + os.urandom(4).hex()))
    connection.close()
"""
TESTS = """
    import pytest

    ROWS = "INSERT INTO notes VALUES (1, 'grüß', 2.5), (2, NULL, 1), (2, NULL, 1)"

    @pytest.fixture
    def also(monkeypatch):
        return lambda script: monkeypatch.setenv("ALSO", script)

    def test_sound(migrations, also):
        assert list(migrations.check_replay(ROWS).tables) == ["notes"]
        also("ALTER TABLE notes ADD COLUMN tag text; UPDATE notes SET stars = stars * 2")
        database = migrations.check_upgrade("old.sql", ROWS, changed=["notes.stars"])
        assert database.query("SELECT stars, tag FROM notes WHERE id = 1") == [(5, None)]

    @pytest.mark.parametrize(("script", "words"), [
        ("INSERT INTO notes (id) VALUES (9)", "notes gained {'id': 9"),
        ("DELETE FROM notes", "notes lost {'id': 1, 'text': 'grüß'"),
        ("CREATE INDEX UNIQUE_NAME ON notes (id)", "added: CREATE INDEX"),
        ("CREATE TABLE once (x integer)", "already exists"),
    ])
    def test_a_harmful_replay(migrations, also, script, words):
        also(script)
        with pytest.raises(pytest.fail.Exception) as failure:
            migrations.check_replay(ROWS)
        assert words in str(failure.value)

    @pytest.mark.parametrize(("script", "options", "words"), [
        ("UPDATE notes SET text = '' WHERE id = 1", {}, "notes lost {'id': 1"),
        ("CREATE TABLE n AS SELECT DISTINCT * FROM notes; DROP TABLE notes; ALTER TABLE n RENAME TO notes",
         {}, "notes lost {'id': 2"),
        ("ALTER TABLE notes DROP COLUMN text", {}, "notes.text is gone"),
        ("DROP TABLE notes", {}, "notes is gone"),
        ("", {"changed": ["notes.star"]}, "Did you mean 'notes.stars'?"),
        ("", {"rows": "SELECT 1"}, "rows added no row"),
        ("", {"rows": "INSERT INTO nothing_here VALUES (1)"}, "rows failed"),
    ])
    def test_a_harmful_upgrade(migrations, also, script, options, words):
        also(script)
        with pytest.raises(pytest.fail.Exception) as failure:
            migrations.check_upgrade("old.sql", **{"rows": ROWS, **options})
        assert words in str(failure.value)
"""
FILES = {
    "migrate.py": MIGRATE,
    "old.sql": "CREATE TABLE notes (id integer, text text, stars real);",
    "tests/test_migrations.py": TESTS,
}
COUNT = 12
