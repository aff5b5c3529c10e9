import contextlib

import pytest

from harness import Project


class Changing(Project):
    def changed(self, *args, **options):
        return self.nox("-s", "changed", "--", *args, **options)

    def ran(self, *args, code=0, **options):
        """The names of the tests that one run of `changed` runs."""
        run = self.changed("-v", *args, **options)
        assert run.code == code, run
        from nox_layers.evidence.results import read_results

        folders = [layer["folder"] for layer in run.report["layers"] if layer["folder"]]
        start = self.root / ".nox/layers" / run.report["folder"]
        results = [test for folder in folders for test in read_results(start / folder).tests.values()]
        return {test.id.rpartition("::")[2] for test in results if test.outcome != "not_run"}

    def selected(self, *args, **options):
        """The reason for each test that a dry run lists, by its name."""
        run = self.changed("--dry-run", *args, **options)
        assert run.code == 0, run
        lines = [line.strip().partition("  ") for line in run.stdout.splitlines() if "::" in line]
        return {test.rpartition("::")[2]: reason for test, _, reason in lines}

    def edit(self, name, old, new):
        text = (self.root / name).read_bytes().decode()
        assert old in text
        (self.root / name).write_bytes(text.replace(old, new, 1).encode())

    @contextlib.contextmanager
    def edited(self, name, old, new):
        """With no ``old`` the file is new; with no ``new`` it is deleted."""
        path = self.root / name
        before = None if old is None else path.read_bytes()
        if old is None:
            self.write({name: new})
        elif new is None:
            path.unlink()
        else:
            self.edit(name, old, new)
        try:
            yield
        finally:
            path.unlink() if before is None else path.write_bytes(before)

    def commit(self, folder="."):
        if not (self.root / folder / ".git").exists():
            self.git("-C", folder, "init", "-b", "main")
        self.git("-C", folder, "add", "-A")
        self.git("-C", folder, "commit", "-m", "step")


@pytest.fixture(scope="session")
def new_project(tmp_path_factory):
    return lambda: Changing(tmp_path_factory.mktemp("changed") / "my projé")


@pytest.fixture
def project(new_project):
    return new_project()


@pytest.fixture
def shop(project):
    """Two modules, each with its tests."""
    return project.write(
        {
            ".gitignore": ".nox\n__pycache__\n",
            "pytest.ini": "[pytest]\npythonpath = .\n",
            "shop/__init__.py": "",
            "shop/prices.py": "def gross():\n    return 12\n\n\ndef net():\n    return 10\n",
            "shop/authors.py": "def first():\n    return 'Ada'\n",
            "tests/test_prices.py": """
                from shop.prices import gross, net

                def test_gross():
                    assert gross() == 12

                def test_net():
                    assert net() == 10
            """,
            "tests/test_authors.py": """
                from shop.authors import first

                def test_first():
                    assert first() == 'Ada'
            """,
        }
    )
