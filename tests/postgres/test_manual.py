from manual import examples


def test_the_example_passes(project):
    project.write(
        {
            "pyproject.toml": '[tool.nox-layers.layers.postgres]\nschema = "schema.sql"',
            "schema.sql": "create table orders (id int)",
            "tests/postgres/test_it.py": "\n".join(examples("docs/postgres.md", "python")),
        }
    )
    run = project.nox("-s", "postgres")
    assert (run.code, run.layer("postgres")["counts"]["passed"]) == (0, 1), run
