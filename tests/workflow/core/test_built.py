"""Projects that are built: wheels, compiled code and workspaces."""

import os
import shutil
import sys
import sysconfig

import pytest

from wheels import BACKEND, PACKAGE

OFFLINE = {"UV_NO_INDEX": "1", "UV_OFFLINE": "1"}
FROM_THE_WHEEL = "import shop\n\ndef test_it():\n    assert 'site-packages' in shop.__file__\n"


def test_tests_inside_the_package_get_the_wheel(project):
    project.write(
        {
            "pyproject.toml": PACKAGE + '[tool.pytest.ini_options]\ntestpaths = ["shop"]',
            "backend.py": BACKEND,
            "shop/__init__.py": "",
            "shop/prices.py": '"""\n>>> "site-packages" in __file__\nTrue\n"""',
            "shop/conftest.py": "",
            "shop/test_beside.py": FROM_THE_WHEEL
            + "\ndef test_explained():\n    assert '@py_builtins' in globals()",
            "shop/tests/__init__.py": "",
            "shop/tests/test_below.py": FROM_THE_WHEEL,
        }
    )
    for mode in ("prepend", "importlib"):
        run = project.nox("-s", "release", "--", f"--import-mode={mode}", "--doctest-modules", venv=True)
        assert (run.code, run.layer("unit")["counts"]["passed"]) == (0, 4), run

    project.write({"backend.py": BACKEND.replace('"unshipped" not in p', "False")})
    shutil.rmtree(project.root / ".nox/unit-wheel")
    run = project.nox("-s", "release", venv=True)
    assert (run.code, "the wheel has no module 'shop'" in run.output) == (1, True), run


def test_the_layers_of_a_release_share_one_build(project, tmp_path_factory):
    log = tmp_path_factory.mktemp("outside") / "builds"
    counting = f"def build_sdist(folder, *args, **kwargs):\n    open({str(log)!r}, 'a').write('x')"
    backend = BACKEND.replace("def build_sdist(folder, *args, **kwargs):", counting)
    tests = {f"tests/{layer}/test_{layer}.py": FROM_THE_WHEEL for layer in ("unit", "workflow")}
    project.write({"pyproject.toml": PACKAGE, "backend.py": backend, "shop/__init__.py": "", **tests})
    run = project.nox("-s", "release", venv=True)
    assert (run.statuses["unit"], run.statuses["workflow"], log.read_text()) == ("passed", "passed", "x"), run


EXTENSION = """
    #include <Python.h>
    static PyObject *price(PyObject *self, PyObject *args) { return PyLong_FromLong(%d); }
    static PyMethodDef methods[] = {{"price", price, METH_NOARGS}, {NULL}};
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, "fast", NULL, -1, methods};
    PyMODINIT_FUNC PyInit_fast(void) { return PyModule_Create(&module); }
"""


@pytest.mark.skipif(
    not shutil.which((sysconfig.get_config_var("CC") or "cl").split()[0])
    or not os.path.exists(f"{sysconfig.get_path('include')}/Python.h"),
    reason="needs a C compiler and Python's headers",
)
def test_an_extension_that_layers_share_follows_its_source(project):
    layer = '[tool.nox-layers.layers.%s]\ncommand = ["python", "-c", "import fast; print(\'price\', fast.price())"]\n'
    project.write(
        {
            "pyproject.toml": layer % "one" + layer % "two",
            "setup.py": "from setuptools import *\nsetup(name='fast', ext_modules=[Extension('fast', ['fast.c'])])",
        }
    )
    for name, price in [("one", 1), ("two", 2), ("one", 1)]:
        run = project.write({"fast.c": EXTENSION % price}).nox("-s", name, venv=True)
        assert f"price {price}" in run.stdout, run
    assert "price 1" in project.nox("-s", "two", venv=True).stdout
    assert "installing" not in project.nox("-s", "one", "two", venv=True).stderr


@pytest.mark.parametrize("locked", [True, False])
def test_a_workspace_member_gets_its_sibling(project, locked):
    needs = "Version: 1\\nRequires-Dist: shop-core\\n"
    core = BACKEND.replace("shop-1", "shop_core-1").replace("Name: shop", "Name: shop-core")
    command = (
        '["python", "-c", "import shop, core; print(\'core\', core.N, \'site-packages\' in core.__file__)"]'
    )
    project.write(
        {
            "pyproject.toml": f"""
                [tool.uv.workspace]
                members = ["packages/*"]
                [tool.uv.sources]
                shop-core = {{ workspace = true }}
                [tool.nox-layers.layers.show]
                cwd = "packages/shop"
                command = {command}
            """,
            "packages/shop/pyproject.toml": PACKAGE + 'dependencies = ["shop-core"]',
            "packages/shop/backend.py": BACKEND.replace("Version: 1\\n", needs),
            "packages/shop/shop/__init__.py": "",
            "packages/core/pyproject.toml": PACKAGE.replace('"shop"', '"shop-core"'),
            "packages/core/backend.py": core.replace('"shop/', '"core/').replace("shop.pth", "core.pth"),
        }
    )
    if locked:
        assert project.run("uv", "lock", env=OFFLINE).code == 0
    for number in (1, 2):
        project.write({"packages/core/core/__init__.py": f"N = {'0 + ' * number}{number}"})
        for session, copied in [("show", False), ("release", True)]:
            run = project.nox("-s", session, venv=True, env=OFFLINE)
            assert f"core {number} {copied}" in run.stdout, run


def test_a_project_that_requires_another_uv_is_told_how_to_get_it(project):
    config = '[tool.uv]\nrequired-version = "<0.1"\n[tool.nox-layers.layers.show]\ncommand = ["python", "-V"]'
    run = project.write({"pyproject.toml": config}).nox("-s", "show", venv=True, env=OFFLINE)
    assert (run.code, "--with 'uv<0.1'" in run.stderr) == (1, True), run


def test_the_layers_python_wins_and_a_build_gets_no_placeholder(project):
    config = f"""
        [tool.nox-layers.layers.show]
        python = "3.{sys.version_info.minor}"
        build = [["python", "-c", "import os; assert (os.environ['API'], os.environ['JSON']) == ('', '{{}}')"]]
        command = ["python", "-V"]
        env = {{ API = "{{app_url}}/api", JSON = "{{}}" }}
    """
    project.write({"pyproject.toml": config, ".python-version": "3.99"})
    run = project.nox("-s", "release", venv=True, env=OFFLINE)
    assert (run.code, f"Python 3.{sys.version_info.minor}." in run.stdout) == (0, True), run
    assert "no wheel was built" in project.nox("-s", "release").stderr
