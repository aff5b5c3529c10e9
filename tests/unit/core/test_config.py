import pytest

from nox_layers.config import poetry
from nox_layers.environments.missing import remedy_for_import
from nox_layers.environments.recipe import recipe_for
from nox_layers.errors import UserError
from nox_layers.evidence.records import Record
from nox_layers.evidence.scrubbing import OUTPUT
from nox_layers.kinds import Kinds
from nox_layers.plan.model import Job
from nox_layers.plan.selection import check_meta, members
from nox_layers.project import open_project

TEST = "def test_it(): pass\n"
EXTRAS = "[options.extras_require]\na = x\nb = y\nc = z"
UV_GROUPS = (
    '[dependency-groups]\ntest = ["pytest"]\ndb = ["PyYAML"]\n[tool.uv]\ndefault-groups = ["db", "test"]\n'
)


def load(project, files):
    loaded = open_project(project.write(files).root, Kinds())
    check_meta(loaded, [])
    return loaded


def recipe(project, files, layer="unit"):
    loaded = load(project, {"tests/test_a.py": TEST, **files})
    return recipe_for(loaded, Job(layer=loaded.layers[layer]), [], wheel=False)


def test_layers_come_from_folders_and_markers(project):
    layers = load(
        project,
        {
            "tests/test_a.py": "import pytest\n@pytest.mark.live\n@pytest.mark.slow\n" + TEST,
            "tests/Workflow/test_b.py": TEST,
            "tests/e2e/test_c.py": "def test_it(page): pass",
            "tests/windows/test_d.py": TEST,
            "tests/helpers/test_e.py": '# @pytest.mark.llm\nTEXT = """\n@pytest.mark.desktop\n"""\n' + TEST,
            "tests/postgres/notes.txt": "",
        },
    ).layers
    assert list(layers) == ["unit", "workflow", "e2e", "windows", "live"]
    assert layers["workflow"].keys.paths == ["tests/Workflow"]
    assert layers["e2e"].kinds == ["e2e"]
    assert layers["windows"].keys.platforms == ["windows"]
    assert (layers["live"].keys.marker, layers["live"].manual) == ("live", True)


def test_e2e_tests_that_use_no_browser_need_none(project):
    assert load(project, {"tests/e2e/test_cli.py": TEST}).layers["e2e"].kinds == []


def test_a_configured_path_or_marker_suppresses_what_would_be_found(project):
    layers = load(
        project,
        {
            "pyproject.toml": """
                [tool.nox-layers.layers.api]
                paths = ["tests/integration/"]
                marker = "network"
            """,
            "tests/integration/test_a.py": "import pytest\n@pytest.mark.network\n" + TEST,
        },
    ).layers
    assert list(layers) == ["api"]


def test_check_runs_tests_even_if_all_of_them_need_a_service(project):
    def checked(files):
        return members(load(project, files), "check", lambda layer: bool(layer.kinds), [])

    config = '[tool.nox-layers.layers.unit]\nservices = ["postgres"]'
    assert checked({"pyproject.toml": config, "tests/test_a.py": TEST, "tests/postgres/test_b.py": TEST}) == [
        "unit"
    ]
    assert checked({"tests/workflow/test_c.py": TEST}) == ["workflow"]


def test_a_default_cwd_does_not_move_the_checks_of_the_whole_repository(project):
    files = dict.fromkeys(["backend/test_a.py", "docs/a.md", ".github/workflows/a.yml"], "")
    loaded = load(project, files | {"pyproject.toml": '[tool.nox-layers]\ncwd = "backend"'})
    folders = {name: layer.keys.cwd for name, layer in loaded.layers.items()}
    assert folders == {"unit": "backend", "docs": ".", "actions": "."}


def test_a_project_in_a_subfolder(project):
    files = {"backend/requirements.txt": "", "backend/tests/test_a.py": TEST, "frontend/package.json": "{}"}
    assert load(project, files).layers["unit"].folder == project.root / "backend"


def test_each_workspace_member_has_layers(project):
    loaded = load(
        project,
        {
            "pyproject.toml": '[tool.uv.workspace]\nmembers = ["libs/*"]\n[dependency-groups]\ndev = ["pytest"]',
            **{f"libs/{name}/pyproject.toml": f'[project]\nname = "{name}"' for name in ("api", "core")},
            **{f"libs/{name}/tests/test_a.py": TEST for name in ("api", "core")},
        },
    )
    assert loaded.meta == {"unit": ["api-unit", "core-unit"]}
    found = recipe_for(loaded, Job(layer=loaded.layers["api-unit"]), [], wheel=False)
    assert found.workspace_groups == ["dev"]


@pytest.mark.parametrize(
    ("files", "field", "expected"),
    [
        ({"pyproject.toml": '[dependency-groups]\ntests = ["pytest"]\ndev = ["x"]'}, "groups", ["tests"]),
        ({"pyproject.toml": '[dependency-groups]\nci = ["pytest-cov"]\ndocs = ["x"]'}, "groups", ["ci"]),
        ({"pyproject.toml": '[tool.uv]\ndev-dependencies = ["x"]'}, "groups", ["dev"]),
        ({"pyproject.toml": '[project.optional-dependencies]\nTest = ["pytest"]'}, "extras", ["test"]),
        ({"pyproject.toml": '[tool.poetry.group.dev.dependencies]\npytest = "^8"'}, "groups", ["dev"]),
        ({"pyproject.toml": '[tool.hatch.envs.hatch-test]\ndependencies = ["x"]'}, "groups", ["test"]),
        ({"setup.cfg": "[options.extras_require]\ntesting =\n  pytest"}, "extras", ["testing"]),
        ({"setup.py": 'setup(extras_require={"dev": ["pytest"]})'}, "extras", ["dev"]),
        ({"tox.ini": "[testenv]\ndeps =\n  pytest\n  py39: old"}, "groups", ["tox"]),
        ({"tox.ini": "[testenv]\ndeps = mock", "tests/requirements.txt": "pytest"}, "groups", ["tox"]),
        ({"tox.ini": "[testenv]\nextras = a, b\n  old: c", "setup.cfg": EXTRAS}, "extras", ["a", "b"]),
        ({"tox.toml": '[env_run_base]\ndeps = [".[c]"]', "setup.cfg": EXTRAS}, "extras", ["c"]),
        (
            {"pyproject.toml": '[tool.hatch.envs.test]\nfeatures = ["b"]', "setup.cfg": EXTRAS},
            "extras",
            ["b"],
        ),
        ({"pyproject.toml": UV_GROUPS}, "groups", ["test", "db"]),
        (
            {
                "pyproject.toml": '[dependency-groups]\nui = ["x"]\n[tool.nox-layers.layers.unit]\nmarker = "ui"'
            },
            "groups",
            ["ui"],
        ),
        (
            {"pyproject.toml": UV_GROUPS + '[tool.tox]\nenv_run_base.dependency_groups = ["test"]'},
            "groups",
            ["test"],
        ),
        ({"requirements.txt": ""}, "install", "path"),
        ({"pyproject.toml": '[project]\nname = "app"'}, "install", "path"),
        ({"pyproject.toml": '[project]\nname = "app"\n[build-system]'}, "install", "editable"),
        ({".python-version": "# ours\r\n3.12\r\n"}, "python", "3.12"),
    ],
)
def test_dependencies_come_from_the_projects_own_declarations(project, files, field, expected):
    assert getattr(recipe(project, files), field) == expected


def test_requirements_files(project):
    found = recipe(
        project, {"requirements.txt": "", "Requirements-Dev.txt": "pytest", "requirements-docs.txt": ""}
    )
    assert found.requirements == [
        str(project.root / name) for name in ("Requirements-Dev.txt", "requirements.txt")
    ]


def test_requirements_files_that_tox_names(project):
    files = {"tox.ini": "[testenv]\ndeps = -r{toxinidir}/ci/pins.txt  # all", "ci/pins.txt": "pytest"}
    assert recipe(project, files).requirements == [str(project.root / "ci/pins.txt")]


@pytest.mark.parametrize(
    ("module", "words"),
    [
        ("y", 'extras = ["b"] under [tool.nox-layers.layers.unit]'),
        ("yaml", 'dependency-groups = ["test", "db"]'),
        ("tests", 'args = ["-o", "pythonpath=."]'),
        ("unheard", "add its package"),
        ("but settings are not configured", '"manage.py", "test"'),
        ("error: unrecognized arguments: --cov=shop", "pytest does not know --cov: if a plugin"),
    ],
)
def test_a_missing_module_gets_the_key_that_brings_it(project, module, words):
    log = f"E   ModuleNotFoundError: No module named '{module}'"
    files = {"pyproject.toml": UV_GROUPS.replace('"db", ', ""), "setup.cfg": EXTRAS, OUTPUT: log}
    found, layer = recipe(project, files), load(project, {}).layers["unit"]
    record = Record(name="unit", status="failed", folder=str(project.root))
    assert words in remedy_for_import(record, layer, found)


def test_checks_take_their_versions_from_pre_commit(project):
    hooks = "repos:\n- repo: https://example.invalid/ruff-pre-commit\n  rev: 0abc  # frozen: v0.9.1\n"
    assert recipe(project, {".pre-commit-config.yaml": hooks}, "lint").packages == ["ruff==0.9.1"]


@pytest.mark.parametrize(
    ("constraint", "standard"),
    [
        ("^1.2.3", ">=1.2.3,<2"),
        ("^0.2.3", ">=0.2.3,<0.3"),
        ("^0.0.3", ">=0.0.3,<0.0.4"),
        ("~1.2", ">=1.2,<1.3"),
        ("^20.8b1", ">=20.8b1,<21"),
        (">= 1, < 3", ">=1,<3"),
        ("1.2.*", "==1.2.*"),
        ("*", ""),
    ],
)
def test_poetry_constraints(constraint, standard):
    assert poetry.specifier(constraint) == standard


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("layers.unit.path = []", ["layers.unit.path", "Did you mean 'paths'?"]),
        ("layers.unit.needs_env = []", ["Did you mean 'needs-env'?"]),
        ("layer.unit = {}", ["Did you mean 'layers'?"]),
        ('layers.unit.paths = "tests"', ["layers.unit.paths", "write a list"]),
        ('layers.unit.paths = ["test"]', ["layers.unit.paths", "Did you mean 'tests'?"]),
        ('layers.unit.platforms = ["Linux"]', ["platforms[0]", "Did you mean 'linux'?"]),
        ("layers.unit.env = { PORT = 1 }", ["layers.unit.env.PORT", "write a string"]),
        ("layers.unit.matrix.old = { package = [] }", ["matrix.old.package", "Did you mean 'packages'?"]),
        ('layers.unit.budget = "ten"', ["layers.unit.budget", "'90s'"]),
        ('layers.unit.kind = "postgress"', ["Did you mean 'postgres'?"]),
        ('layers.unit.cwd = "nowhere"', ["layers.unit.cwd", "does not exist"]),
        ("layers.web.command = []", ["name a program"]),
        ("layers.fast = {}", ["another session has that name"]),
        ("layers.unit = 3", ["layers.unit", "write a table"]),
        ("env = 3\nlayers.unit.env = {}", ["nox-layers.env", "write a table"]),
        ('paths = ["tests"]', ["move it to a layer"]),
        ('meta.quick = ["unti"]', ["meta.quick", "Did you mean 'unit'?"]),
        ('meta.a = ["b"]\nmeta.b = ["a"]', ["cycle, a -> b -> a"]),
        ('meta.fast = ["check"]', ["cycle"]),
        ("groups.a.source = []", ["groups.a.source", "Did you mean 'sources'?"]),
        ("workers = ", ["not valid TOML", "line 2"]),
        ("x = " + "[" * 5000 + "]" * 5000, ["deeply"]),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_bad_configuration_names_the_file_the_key_and_the_remedy(project, text, words):
    with pytest.raises(UserError) as error:
        load(project, {"pyproject.toml": f"[tool.nox-layers]\n{text}\n", "tests/test_a.py": TEST})
    for word in ["pyproject.toml", *words]:
        assert word in str(error.value)


def test_a_file_saved_by_windows_reads_the_same(project):
    text = '\ufeff[tool.nox-layers.layers.api]\r\npaths = ["tests\\\\café"]\r\n'
    loaded = load(project, {"pyproject.toml": text.encode(), "tests/café/test_a.py": TEST})
    assert loaded.layers["api"].keys.paths == ["tests/café"]


def test_a_linked_folder_has_layers_and_the_products_own_folders_are_none(project):
    files = ["shop/__init__.py", "shop/ai/test_a.py", "shop/network/tests/test_b.py", ".kept/live/test_c.py"]
    project.write(dict.fromkeys(files, TEST))
    (project.root / "tests").symlink_to(".kept")
    (project.root / "tests/up").symlink_to("..")
    for settings in ("", "testpaths = shop tests"):
        assert list(load(project, {"pytest.ini": f"[pytest]\n{settings}"}).layers) == ["unit", "live"]
