"""Whatever plain pytest would run belongs to some layer, and a paid test to no other."""

import pytest

from nox_layers.config.discovery import WELL_KNOWN
from nox_layers.kinds import Kinds
from nox_layers.project import open_project

TEST = "def test_it(): pass\n"
MARKED = "import pytest\n@pytest.mark.{}\n" + TEST
INTEGRATION = "[tool.nox-layers.layers.integration]\n"


@pytest.mark.parametrize(
    "files",
    [
        {"pyproject.toml": INTEGRATION + 'paths = ["tests/api"]', "tests/api/test_b.py": TEST},
        {"pyproject.toml": INTEGRATION + 'exclude = ["**/test_b.py"]', "tests/integration/test_b.py": TEST},
        {"pyproject.toml": '[tool.nox-layers.layers.docs]\npaths = ["."]', "tests/test_b.py": TEST},
        {"pytest.ini": "[pytest]\naddopts = --doctest-modules"},
        {"pyproject.toml": '[tool.nox-layers]\nargs = ["--doctest-glob=*.md"]'},
        {"pytest.ini": "[pytest]\ntestpaths = tests cases", "cases/test_b.yaml": ""},
        {"conftest.py": "from sybil import Sybil\npytest_collect_file = Sybil([]).pytest()"},
    ],
)
def test_unit_is_there_for_what_no_layer_claims(project, files):
    project.write({"tests/integration/test_a.py": TEST, **files})
    assert "unit" in open_project(project.root, Kinds()).layers


def test_a_marked_test_is_found_outside_testpaths_and_an_idle_unit_fails_nothing(project):
    project.write(
        {
            "pyproject.toml": """
                [tool.pytest.ini_options]
                testpaths = ["tests"]
                [tool.nox-layers.layers.extra]
                paths = ["extra"]
            """,
            "tests/test_a.py": MARKED.format("workflow"),
            "extra/test_b.py": TEST,
            "extra/test_c.py": MARKED.format("workflow"),
        }
    )
    run = project.nox(env={"NOX_LAYERS_STRICT": "1"})
    assert (run.code, run.layer("workflow")["counts"]["passed"]) == (0, 2), run


def test_a_paid_marker_holds_however_it_is_applied(project):
    project.write(
        {
            "pyproject.toml": '[tool.nox-layers.layers.costly]\ncwd = "api"\nmarker = "costly"\npaid = true',
            "requirements.txt": "",
            "api/test_api.py": MARKED.format("costly"),
            "tests/marks.py": "import pytest\nlive = pytest.mark.live",
            "tests/test_a.py": "from marks import live\ndef test_free(): pass\n@live\n" + TEST,
            "tests/live/test_b.py": TEST,
        }
    )
    run = project.nox("-s", "unit", "live")
    assert [run.layer(name)["counts"]["passed"] for name in ("unit", "live")] == [1, 2], run


def test_an_argument_that_is_no_filter_leaves_a_run_strict(project):
    project.write(
        {"tests/test_a.py": TEST, "tests/integration/test_b.py": "import pytest\n@pytest.mark.skip\n" + TEST}
    )
    run = project.nox("--", "-v", env={"NOX_LAYERS_STRICT": "1"})
    assert (run.code, run.report["reasons"]) == (1, ["integration is empty"]), run
    assert project.nox("--", "tests/test_a.py", env={"NOX_LAYERS_STRICT": "1"}).code == 0


def test_a_users_session_gets_all_that_it_requires(project):
    project.write(
        {
            "pyproject.toml": '[tool.nox-layers.meta]\nmine = ["third"]',
            "noxfile.py": """
                import nox, nox_layers
                nox_layers.register()
                for name, requires in [("first", []), ("second", ["first"]), ("third", ["second"])]:
                    nox.session(name=name, requires=requires)(lambda session: print(session.name))
            """,
        }
    )
    run = project.nox("-s", "mine")
    assert (run.code, run.stdout.split()) == (0, ["first", "second", "third"]), run


def test_a_project_behind_a_link_and_a_tier_with_settings_of_its_own(project):
    project.write(
        {
            "pyproject.toml": '[tool.nox-layers]\ncwd = "link"',
            "real/pytest.ini": "",
            "real/tests/test_a.py": TEST,
            "real/tests/live/test_b.py": TEST,
            "real/tests/integration/pytest.ini": "[pytest]\npython_functions = test_* check_*",
            "real/tests/integration/test_c.py": TEST + "def check_it(): pass",
        }
    )
    (project.root / "link").symlink_to("real")
    run = project.nox()
    assert [run.layer(name)["counts"]["passed"] for name in ("unit", "integration")] == [1, 2], run


@pytest.mark.parametrize(("body", "code"), [("pass", 0), ("pytest.skip()", 1)])
def test_in_ci_a_shard_may_be_empty_but_not_all(project, body, code):
    config = "[tool.nox-layers.layers.unit]\nci-shards = 2"
    project.write({"pyproject.toml": config, "test_a.py": f"import pytest\ndef test_it(): {body}"})
    for number in "12":
        run = project.nox("-s", "unit", "--", "--shard", f"{number}/2", env={"NOX_LAYERS_STRICT": "1"})
        assert run.code == 0, run
        (project.root / ".nox/layers").rename(project.root / f".nox/{number}")
    run = project.nox("-s", "report", "--", "--merge", ".nox/1", ".nox/2")
    assert run.code == code, run


def test_a_failure_is_annotated_whatever_the_logs_encoding(project):
    project.write({"test_a.py": "def test_it(): assert not '\N{SNOWMAN}'"})
    run = project.nox(env={"GITHUB_ACTIONS": "true", "PYTHONIOENCODING": "ascii"})
    assert ("\N{SNOWMAN}" in run.stdout, "Traceback" in run.output) == (True, False), run


def test_each_layers_marker_is_known_to_plain_pytest_and_platform_takes_this_systems(project):
    project.write({f"test_{name}.py": MARKED.format(name) for name in WELL_KNOWN})
    run = project.run("pytest", "--strict-markers", "-m", "unit or workflow")
    assert "2 passed" in run.stdout, run
    run = project.nox("--no-dependencies", "-s", "platform")
    ran = [name for name, status in run.statuses.items() if status != "not-selected"]
    assert (run.code, len(ran), ran[0] in ("linux", "macos", "windows")) == (0, 1, True), run
