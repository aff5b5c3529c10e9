"""Popular plugins, on the oldest and newest pytest: plain pytest against one process, fork and spawn."""

import argparse
import json
import textwrap

from compat import MODES, outcomes
from measure import NOX, NOXFILE, WORK, write
from suites import layer_python

PLUGINS = ["pytest-cov", "pytest-asyncio", "pytest-django", "django", "pytest-timeout", "hypothesis"]
OTHERS = ["pytest-benchmark", "pytest-forked", "pytest-html", "pytest-mock", "pytest-randomly"]
STACKS = {
    "oldest": ["pytest==7.0.*", "pytest-xdist==3.0.*", "pytest-cov==4.1.*", "pytest-subtests"],
    "middle": ["pytest==8.0.*", "pytest-xdist==3.6.*", "pytest-subtests"],
    "newest": ["pytest"],
    "crowded": ["pytest", "pytest-rerunfailures", "numpy", *OTHERS],
}
FILES = {
    "pytest.ini": """
        [pytest]
        pythonpath = .
        testpaths = tests
        asyncio_mode = auto
        DJANGO_SETTINGS_MODULE = shop.settings
        addopts = --cov=shop --cov-branch --cov-report=json
        """,
    "shop/__init__.py": "",
    "shop/settings.py": """
        INSTALLED_APPS = ["django.contrib.contenttypes", "django.contrib.auth"]
        DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "TEST": {"NAME": "test.sqlite3"}}}
        """,
    "shop/prices.py": """
        def sign(number):
            if number < 0:
                return -1
            return 1

        def unused():
            return None
        """,
    "tests/test_django.py": """
        import pytest
        from django.contrib.auth.models import User
        from django.test import TestCase

        @pytest.mark.parametrize("turn", range(4))
        def test_rows(turn, db):
            User.objects.create(username="ann")
            assert User.objects.count() == 1

        def test_is_refused_the_database():
            User.objects.count()

        class TestUnit(TestCase):
            def test_is_empty(self):
                self.assertEqual(User.objects.count(), 0)
        """,
    "tests/test_asyncio.py": """
        import asyncio, pytest
        from shop.prices import sign

        @pytest.fixture
        async def number():
            yield await asyncio.sleep(0.01, -3)

        async def test_passes(number, db):
            assert sign(number) == -1

        async def test_fails(number):
            assert number == 0
        """,
    "tests/test_timeout.py": """
        import time, pytest

        @pytest.mark.timeout(0.3)
        def test_hangs():
            time.sleep(60)

        @pytest.mark.timeout(60, method="thread")
        def test_ends():
            pass
        """,
    "tests/test_hypothesis.py": """
        from hypothesis import given, settings, strategies
        from shop.prices import sign

        @settings(deadline=None)
        @given(strategies.integers(min_value=0))
        def test_holds(number):
            assert sign(number) == 1

        @given(strategies.integers())
        def test_is_refuted(number):
            assert number < 5
        """,
    "tests/test_subtests.py": """
        import unittest

        def test_all_pass(subtests):
            for number in (1, 2):
                with subtests.test(number=number):
                    assert number

        def test_one_fails(subtests):
            for number in (0, 1):
                with subtests.test(number=number):
                    assert number

        class TestUnit(unittest.TestCase):
            def test_one_fails(self):
                for number in (0, 1):
                    with self.subTest(number=number):
                        self.assertTrue(number)
        """,
    "tests/test_others.py": """
        import os, pytest
        pytest.importorskip("pytest_forked")
        import numpy
        tries = []

        @pytest.mark.flaky(reruns=1)
        def test_second_time():
            tries.append(1)
            assert len(tries) == 2

        @pytest.mark.forked
        def test_forked():
            assert numpy.ones((300, 300)).dot(numpy.ones(300)).sum() == 90000

        def test_benchmark(benchmark, mocker):
            mocker.patch("os.getcwd")
            benchmark.pedantic(os.getcwd, rounds=1)
        """,
}


def main():
    parser = argparse.ArgumentParser("nox -s bench -- plugins", description=__doc__)
    parser.add_argument("--stacks", nargs="+", default=list(STACKS), choices=STACKS)
    differing = 0
    for stack in parser.parse_args().stacks:
        files = {name: textwrap.dedent(text) for name, text in FILES.items()}
        files["requirements.txt"] = "\n".join([*PLUGINS, *STACKS[stack]])
        folder = write(WORK / "plugins" / stack, {**files, "noxfile.py": NOXFILE})
        args = ["--html=report.html"] if stack == "crowded" else []

        def run(*command, folder=folder, args=args):
            (folder / "coverage.json").unlink(missing_ok=True)
            found = outcomes([*command, *args], folder)
            return found | {"coverage": json.loads((folder / "coverage.json").read_bytes())["totals"]}

        expected = run(layer_python(folder).with_name("pytest"))
        for mode in ("one", "fork", "spawn"):
            actual = run(*NOX, "-s", "unit", "--", *MODES[mode])
            layer = json.loads((folder / ".nox/layers/report.json").read_bytes())["layers"][0]
            how = layer["details"]["workers"]
            different = [test for test in expected | actual if expected.get(test) != actual.get(test)]
            different += [failure["message"] for failure in layer["failures"] if "::" not in failure["id"]]
            different += [f"ran as {how['mode']}: {how['reason']}"] * (how["mode"] != mode)
            print(f"{stack:8} pytest {layer['versions']['pytest']:7}{mode:6}{layer['counts']}", flush=True)
            for test in different:
                print(f"    differs: {test}")
            differing += len(different)
    return differing
