"""The check layers see the files that their tools would, and no virtualenv's."""

import re


def test_linters_keep_the_projects_excludes_and_stay_out_of_virtualenvs(project):
    project.write(
        {
            "pyproject.toml": """
                [dependency-groups]
                lint = ["flake8", "pylint"]

                [tool.pylint.main]
                ignore = ["migrations", "noxfile.py"]
                """,
            ".flake8": "[flake8]\nextend-exclude =\n    migrations\n",
            "app.py": '"""A project with no package."""\n',
            "src/index.js": "",
            "migrations/first.py": "import os\n",
            "venv/pyvenv.cfg": "",
            "venv/theirs.py": "import os\n",
        }
    )
    run = project.nox("-s", "lint", venv=True)
    assert run.code == 0, run
    run = project.write({"app.py": "import os\n"}).nox("-s", "lint", venv=True)
    assert run.code == 1 and "app.py:1:1: F401" in run.stdout and "app.py:1:0: W0611" in run.stdout, run


def test_mypy_and_pylint_see_the_code_beside_the_packages(project):
    wrong = "import os\nNUMBER: int = ''\n"
    project.write(
        {
            "pyproject.toml": """
                [dependency-groups]
                lint = ["mypy", "pylint"]
                [tool.mypy]
                exclude = ["^generated/"]
                """,
            "shop/__init__.py": "",
            "venv/pyvenv.cfg": "",
            **dict.fromkeys(["manage.py", "scripts/load.py", "generated/api.py"], wrong),
            **dict.fromkeys(["tests/test_a.py", "venv/theirs.py", "build/lib/old.py"], wrong),
        }
    )
    for session, more in (("typecheck", set()), ("lint", {"api.py"})):
        run = project.nox("-s", session, venv=True)
        named = set(re.findall(r"(\w+\.py):\d", run.stdout))
        assert (run.code, named) == (1, {"manage.py", "load.py", *more}), run
