"""Which tests a layer takes, and how existing suites' habits fare."""

import json

import pytest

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


def test_a_filter_that_empties_every_pytest_layer_is_red_beside_a_command(project):
    layers = '[tool.nox-layers.layers.web]\ncommand = ["python", "-c", "pass"]'
    tests = {f"tests/{name}/test_{name}.py": f"def test_{name}(): pass" for name in ("unit", "workflow")}
    project.write({"pyproject.toml": layers, **tests})
    run = project.nox("-s", "fast", "--", "-k", "mistyped")
    assert (run.code, run.report["reasons"]) == (1, ["the filter left no test to run"]), run
    assert project.nox("-s", "fast", "--", "-k", "test_workflow").code == 0

    run = project.nox("-s", "unit", "--", "tests/workflow/test_workflow.py::test_workflow")
    assert run.code == 1 and "nox -s workflow" in run.layer("unit")["remedy"], run


def test_the_noxfile_is_not_imported_for_doctests_that_it_lacks(project):
    noxfile = "import sys\nassert 'pytest' not in sys.modules\nimport nox_layers\nnox_layers.register()"
    settings = "[pytest]\naddopts = --doctest-modules"
    project.write({"noxfile.py": noxfile, "pytest.ini": settings, "shop.py": '">>> 1\\n1"'})
    run = project.nox("-s", "unit")
    assert (run.code, run.layer("unit")["counts"]["passed"]) == (0, 1), run


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ('[tool.nox-layers.web]\ncommand = ["true"]', "[tool.nox-layers.layers.web]"),
        ('[tool.nox-layers.layers.web]\ncommand = ["python -V"]', 'write ["python", "-V"]'),
        ('[tool.nox-layers.layers.web]\ncommand = ["true", "{postgres.url}"]', 'services = ["postgres"]'),
        ('[tool.nox-layers.layers.web]\nenv = { A = "{postgres.url}" }', 'services = ["postgres"]'),
    ],
)
def test_common_slips_in_a_layers_table_get_their_remedy(project, table, words):
    run = project.write({"pyproject.toml": table}).nox("-s", "web")
    assert run.code != 0 and words in run.output, run
