"""Which tests a layer takes, and how existing suites' habits fare."""

import json

MARKED = "import pytest\n\n@pytest.mark.{}\ndef test_{}(): pass\n"


def ran(run, layer):
    folder = run.root / ".nox/layers" / run.report["folder"] / run.layer(layer)["folder"]
    entries = map(json.loads, (folder / "results.jsonl").read_text().splitlines())
    return sorted(entry[1].partition("::test_")[2] for entry in entries if entry[0] == "result")


def test_each_test_runs_in_the_layer_with_the_closest_claim(project):
    project.write(
        {
            "pyproject.toml": """
                [tool.pytest.ini_options]
                addopts = "-p no:asyncio --strict-markers -m 'not slow'"
                markers = ["slow"]
                filterwarnings = ["error"]

                [tool.nox-layers.layers.deep]
                paths = ["tests/workflow/deep"]
                exclude = ["tests/workflow/deep/test_back.py"]
            """,
            "tests/test_top.py": "def test_loose(): pass\n"
            + MARKED.format("workflow", "marked")
            + MARKED.format("slow", "slow")
            + MARKED.format("live", "paid"),
            "tests/alias.py": "import pytest\nindirect = getattr(pytest.mark, 'llm')",
            "tests/test_alias.py": "from alias import indirect\n@indirect\ndef test_indirect(): pass",
            "tests/workflow/test_w.py": "def test_w(): pass\n" + MARKED.format("live", "paid_too"),
            "tests/workflow/deep/test_d.py": "def test_deep(): pass",
            "tests/workflow/deep/test_back.py": "def test_back(): pass",
            "tests/e2e/conftest.py": "import only_in_its_own_virtualenv",
            "tests/e2e/test_e.py": "def test_e(page): pass",
        }
    )
    run = project.nox()
    assert run.code == 0, run
    assert {layer: ran(run, layer) for layer in ("unit", "workflow", "deep")} == {
        "unit": ["loose"],
        "workflow": ["back", "marked", "w"],
        "deep": ["deep"],
    }
    assert run.statuses["live"] == run.statuses["e2e"] == "not-selected"
    assert "1 test left to the llm layer: nox -s llm" in run.stderr

    (project.root / "tests/e2e/conftest.py").unlink()
    run = project.nox("-s", "live", "llm")
    assert (ran(run, "live"), ran(run, "llm")) == (["paid", "paid_too"], ["indirect"]), run


def test_a_tier_behind_its_own_flag_and_tests_that_a_conftest_drops(project):
    project.write(
        {
            "tests/integration/conftest.py": """
                def pytest_addoption(parser):
                    parser.addoption("--all", action="store_true")

                def pytest_collection_modifyitems(config, items):
                    if not config.getoption("--all"):
                        del items[1:]
            """,
            "tests/integration/test_a.py": "def test_a(): pass\ndef test_b(): pass",
        }
    )
    run = project.nox("-s", "integration")
    assert run.layer("integration")["counts"] == {"passed": 1, "failed": 0, "skipped": 0, "not_run": 1}, run
    assert "1 test dropped by a conftest" in run.stderr
    run = project.nox("-s", "integration", "--", "--all")
    assert ran(run, "integration") == ["a", "b"], run


def test_a_subfolder_with_its_settings_among_the_tests(project):
    project.write(
        {
            "back end/requirements.txt": "",
            "back end/settings.txt": "here",
            "back end/app.py": "SETTINGS = open('settings.txt').read()",
            "back end/tests/pytest.ini": "[pytest]\npython_functions = check_*",
            "back end/tests/test_é.py": "import app\ndef check_it(): assert app.SETTINGS == 'here'",
        }
    )
    run = project.nox("-s", "unit")
    assert (run.code, run.layer("unit")["counts"]["passed"]) == (0, 1), run


def test_our_fixtures_yield_to_a_conftest_and_to_any_plugin(project):
    fixture = "import pytest\n@pytest.fixture(name='{0}')\ndef their_{0}(): return 'theirs'"
    project.write(
        {
            "pytest.ini": "[pytest]\naddopts = -p early",
            "early.py": fixture.format("db"),
            "conftest.py": fixture.format("clock"),
            "test_a.py": "def test_a(db, clock): assert db == clock == 'theirs'",
        }
    )
    run = project.nox("-s", "unit")
    assert run.code == 0, run
