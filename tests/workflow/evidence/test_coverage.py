"""`coverage` across layers and processes, through real nox."""

import re
import shutil
import sys
from xml.etree import ElementTree

import pytest
from coverage import CoverageData

PYPROJECT = """
[project]
name = "shop"
version = "1"

[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[tool.coverage.run]
source = ["src"]
branch = true
omit = ["src/shop/omitted.py"]
patch = ["subprocess"]
relative_files = true

[tool.coverage.report]
fail_under = 99
show_missing = true
"""
CART = """\
def total(prices):
    if not prices:
        return 0
    return sum(prices)
"""
SHOP = {
    "pyproject.toml": PYPROJECT,
    "src/shop/__init__.py": "",
    "src/shop/omitted.py": "VALUE = 1\n",
    "src/shop/unused é.py": "VALUE = 1\n",
    "src/shop/cart.py": CART,
    "src/shop/letter": "Dear {{ name }},",
    "src/shop/page.html": "<p>{{ total }}",
    "tests/unit/test_cart.py": """
        from shop import cart, omitted

        # As a template engine does.
        for name in ("page.html", "letter"):
            exec(compile("1", cart.__file__.replace("cart.py", name), "exec"), {})

        def test_total():
            assert cart.total([1, 2]) == 3
        """,
}
CHILDREN = {
    "src/shop/cli.py": """
        import sys, time

        def square(number):
            return number * number

        def serve():
            print("ready", flush=True); time.sleep(300)

        def once():
            print("done")
        """,
    "tests/workflow/test_cli.py": """
        import multiprocessing, signal, subprocess, sys
        from shop import cli

        def python(code):
            return [sys.executable, "-c", f"from shop.cli import *; {code}"]

        def test_in_another_folder(tmp_path):
            assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
            subprocess.run(python("once()"), cwd=tmp_path, check=True)

        def test_pool():
            with multiprocessing.Pool(1) as pool:
                assert pool.map(cli.square, [3]) == [9]

        def test_servers():
            for end in ("terminate", "kill"):
                with subprocess.Popen(python(f"serve() # {end}"), stdout=subprocess.PIPE) as server:
                    server.stdout.readline()
                    getattr(server, end)()
        """,
}


def files(run):
    return {file["path"]: file for file in run.layer("coverage")["details"]["coverage"]["files"]}


@pytest.mark.skipif(sys.platform == "win32", reason="Windows ends a process with no chance to save")
def test_layers_workers_and_children_are_combined(project):
    project.write(SHOP | CHILDREN)
    project.git("init", "-q")
    project.git("add", ".")
    project.git("commit", "-qm", "first")
    project.write(
        {"src/shop/cart.py": CART + "\n\ndef empty():\n    return [\n    ]\n", "src/shop/new.py": "A = 1\n"}
    )
    project.write({".coverage.old": "left by another run", "script.py": ""})

    run = project.nox("-s", "coverage", "--", "--base", "HEAD", "--workers", "2")
    assert run.code == 0, run
    found = files(run)
    assert {path: (file["missing"], file["layers"]) for path, file in found.items()} == {
        "src/shop/__init__.py": ("", []),
        "src/shop/cart.py": ("3, 8", ["unit"]),
        "src/shop/cli.py": ("", ["workflow"]),
        "src/shop/new.py": ("1", []),
        "src/shop/unused é.py": ("1", []),
    }
    assert re.search(r"(?m)^unit +src/shop/cart.py +6 +2 +2 +1 +62% +3, 8$", run.stdout), run
    assert (
        "no test ran:\n  src/shop/cart.py: 8\n  src/shop/new.py: 1\nChanged, but not measured: script.py\n"
        in run.stdout
    )
    [killed] = [
        finding["text"] for finding in run.layer("workflow")["findings"] if finding["kind"] == "coverage"
    ]
    assert re.search(r"coverage: Couldn't parse .*letter", run.stderr), run
    assert "# kill" in killed and "below the 99%" in run.stderr
    output = project.root / ".nox/layers"
    xml = ElementTree.parse(output / "coverage/coverage.xml")
    assert {node.get("filename") for node in xml.iter("class")} == set(found)
    assert "cart.py" in (output / "coverage/html/index.html").read_text(encoding="utf-8")
    assert (project.root / ".coverage.old").exists()

    windows = CoverageData(str(project.root / "windows.data"))
    windows.add_arcs({"D:\\a\\shop\\shop\\src\\shop\\cart.py": [(-1, 2), (2, 3), (3, -1)]})
    windows.add_arcs({"D:\\a\\shop\\shop\\.nox\\unit\\Lib\\site-packages\\shop\\cart.py": [(-7, 8), (8, -7)]})
    windows.close()
    shutil.copytree(output, project.root / ".nox/linux")
    for _ in range(2):
        again = project.nox("-s", "coverage", "--", "--combine", ".nox/linux", "windows.data")
        assert again.stdout.count("cart.py") == 1, again
        assert re.search(r"(?m)^unit, windows.data +src/shop/cart.py +6 +0 +2 +0 +100%$", again.stdout), again
    broken = project.nox("-s", "coverage", "--", "--combine", ".coverage.old")
    assert broken.code == 1 and ".coverage.old is not whole coverage data" in broken.stderr, broken


def test_release_maps_the_wheel_back_and_enforces_the_floor(project):
    project.write(SHOP)
    run = project.nox("-s", "release", venv=True)
    assert (run.code, run.statuses) == (1, {"unit": "passed", "coverage": "failed"}), run
    assert run.layer("coverage")["reason"] == "57% is below the floor of 99%"
    assert list(files(run)) == ["src/shop/__init__.py", "src/shop/cart.py", "src/shop/unused é.py"]


def test_the_options_of_pytest_cov_count_and_keep_working(project):
    pyproject = '[tool.pytest.ini_options]\naddopts = "--cov=shop"\n'
    project.write(SHOP | {"pyproject.toml": PYPROJECT.partition("[tool")[0] + pyproject})
    theirs = project.nox("-s", "unit", "--", "--cov-report=term")
    ours = project.nox("-s", "coverage", "--", "unit")
    assert (theirs.code, ours.code) == (0, 0), (theirs, ours)
    totals = [re.findall(r"TOTAL +(.*)", run.stdout) for run in (theirs, ours)]
    assert totals[0] == totals[1] and len(totals[0]) == 1
    assert "Did you mean 'unit'?" in project.nox("-s", "coverage", "--", "unti").stderr

    project.write({".coveragerc": "[run]\nbranch = perhaps\n"})
    refused = project.nox("-s", "coverage")
    assert refused.code == 1 and "perhaps" in refused.stderr and "Traceback" not in refused.output, refused


def test_no_earlier_data_or_report_stands_for_a_run_that_died(project):
    output = project.write(SHOP).root / ".nox/layers/coverage"
    env = {"PYTHONPATH": str(project.root / "src")}
    assert project.nox("-s", "coverage", env=env).code == 0
    again = project.nox("-s", "coverage", "--", "--combine", str(output), env=env)
    assert again.code == 0 and "57% covered" in again.stdout, again

    project.write({"tests/conftest.py": "import os\nos.kill(os.getpid(), 9)\n"})
    run = project.nox("-s", "coverage", env=env)
    assert run.code == 1 and "coverage" not in run.statuses and "%" not in run.stdout, run
    assert not any((output / name).exists() for name in (".coverage", "coverage.xml", "html/index.html"))
