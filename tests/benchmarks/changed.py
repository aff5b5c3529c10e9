"""`changed` beside pytest-testmon, as whole commands."""

import argparse
import ast
import json
import math
import os
import random
import shutil
import statistics
import sys
import time

from measure import NOX, NOXFILE, WORK, Command, compare, uv, write
from suites import layer_python, published

RED_OR_GREEN = (0, 1, 2, 4, 5)


class Pair:
    """One project and one virtualenv for both tools, each with its own store and its own bytecode."""

    def __init__(self, folder):
        self.folder, self.python = folder, layer_python(folder)
        self.side = folder.with_name(f"{folder.name}-testmon")
        # Those of another Python would leave coverage without its C tracer.
        shutil.rmtree(self.side / "packages", ignore_errors=True)
        packages = ["--no-deps", "pytest-testmon", "coverage"]
        uv("pip", "install", "--python", self.python, "--target", self.side / "packages", *packages)
        self.stores = [folder / ".nox/layers/cache/jobs/unit/traces", self.side / "data"]
        #: For both, such as the tests that fail on this machine anyway.
        self.args = []
        self._clock = int(time.time()) - 10**6

    def ours(self, *args, **fields):
        return Command([*NOX, "-s", "changed", "--", *args], self.folder, **fields)

    def pytest(self, *args, env=None, **fields):
        env = {"PYTHONPYCACHEPREFIX": str(self.side / "bytecode"), **(env or {})}
        return Command([self.python.with_name("pytest"), *self.args, *args], self.folder, env, **fields)

    def testmon(self, *args, **fields):
        env = {"PYTHONPATH": str(self.side / "packages"), "TESTMON_DATAFILE": str(self.stores[1])}
        return self.pytest("--testmon", "--testmon-forceselect", *args, env=env, **fields)

    def forget_ours(self):
        self.stores[0].unlink(missing_ok=True)
        shutil.rmtree(self.folder / ".nox/layers/cache/outlines", ignore_errors=True)

    def forget_testmon(self):
        for file in self.side.glob("data*"):
            file.unlink()

    def record(self):
        """Bring both stores to a green run of everything, and keep copies. Returns the number of tests."""
        output = self.pytest("-q", "-rfE", "--tb=no", codes=(0, 1)).run()[1]
        failing = [
            line.split(" - ")[0].partition(" ")[2]
            for line in output.splitlines()
            if line.startswith(("FAILED ", "ERROR "))
        ]
        if failing:
            self.args = [f"--deselect={test}" for test in failing]
            with (self.folder / "pyproject.toml").open("a", encoding="utf-8") as file:
                file.write(f"\n[tool.nox-layers]\nargs = {json.dumps(self.args)}\n")
        self.ours(before=self.forget_ours).run()
        total = self.ran()
        self.testmon(before=self.forget_testmon).run()
        self._saved = [store.read_bytes() for store in self.stores]
        return total

    def restore(self):
        self.forget_testmon()
        for store, content in zip(self.stores, self._saved, strict=True):
            store.write_bytes(content)

    def ran(self):
        """How many tests our last run selected."""
        layers = json.loads((self.folder / ".nox/layers/report.json").read_bytes())["layers"]
        return sum(sum(layer["counts"].values()) for layer in layers)

    def put(self, path, content):
        """A new second for each version, or the peers could run stale bytecode."""
        if content is None:
            path.unlink()
        else:
            path.write_bytes(content)
            self._clock += 2
            os.utime(path, (self._clock, self._clock))

    def sources(self):
        name = self.folder.name.replace("-", "_")
        package = next(path for path in (self.folder / "src" / name, self.folder / name) if path.is_dir())
        return sorted(
            path for path in package.rglob("*.py") if "tests" not in path.relative_to(package).parts
        )


def bodies(source):
    """The statements of each function whose body has lines of its own, less the docstring."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            body = node.body[ast.get_docstring(node) is not None :]
            if body and not source.splitlines()[body[0].lineno - 1][: body[0].col_offset].strip():
                yield body


def insert(source, statement, text):
    lines = source.splitlines(keepends=True)
    first = min(node.lineno for node in [statement, *getattr(statement, "decorator_list", [])])
    lines.insert(first - 1, b" " * statement.col_offset + text + b"\n")
    return b"".join(lines)


def suite(name, options):
    pair = Pair(published(name, "changed", fresh=True))
    total = pair.record()
    one = ["--", "--workers", "1"]
    commands = {
        "changed": pair.ours(*one[1:], before=pair.forget_ours),
        "unit": Command([*NOX, "-s", "unit", *one], pair.folder),
        "testmon": pair.testmon(before=pair.forget_testmon),
        "pytest": pair.pytest(),
    }
    times = compare(
        f"recording {name} in one process", commands, rounds=options.rounds, memory=False, warm_up=0
    )
    ours, plain, theirs, their_plain = (timing.seconds for timing in times.values())
    print(f"  overhead: ours {ours - plain:+.2f} s, testmon's {theirs - their_plain:+.2f} s")

    pair.restore()
    commands = {"changed": pair.ours(), "testmon": pair.testmon(codes=(0, 5))}
    compare(f"nothing changed in {name}", commands, rounds=3 * options.rounds)

    places = [(path, body[0]) for path in pair.sources() for body in bodies(path.read_bytes())]
    ratios, shares = [], []
    for path, statement in random.Random(options.seed).sample(places, options.edits):
        source = path.read_bytes()
        pair.restore()
        pair.put(path, insert(source, statement, b"assert True"))
        try:
            ratios.append(pair.testmon(codes=RED_OR_GREEN).run()[0] / pair.ours(codes=(0, 1)).run()[0])
        finally:
            pair.put(path, source)
        shares.append(pair.ran() / total)
    mean = math.exp(statistics.fmean(map(math.log, ratios)))
    print(f"one function edited in {name} ({options.edits} edits)")
    print(
        f"  testmon takes {mean:.2f} times our time (geometric mean; {min(ratios):.2f} to {max(ratios):.2f})"
    )
    print(f"  we select {statistics.median(shares):.1%} of the tests (median)", flush=True)


def generate(tests):
    """Twenty tests to a source file; each test runs functions of two files."""
    folder, modules = WORK / "changed" / f"generated-{tests}", tests // 20
    shutil.rmtree(folder, ignore_errors=True)
    files = {"noxfile.py": NOXFILE, "pytest.ini": "[pytest]\ntestpaths = tests\npythonpath = .\n"}
    files["app/__init__.py"] = "".join(f"def base_{n}(x):\n    return x + {n}\n\n\n" for n in range(10))
    for m in range(modules):
        functions = "".join(f"\n\ndef f_{n}(x):\n    return app.base_{n}(x)\n" for n in range(10))
        files[f"app/m_{m}.py"] = f"import app\n{functions}"
        body = "".join(f"\n\ndef test_{n}():\n    assert m.f_{n % 10}({n}) >= {n}\n" for n in range(20))
        files[f"tests/t_{m // 100}/test_{m}.py"] = f"from app import m_{m} as m\n{body}"
    return write(folder, files)


def scale(tests, rounds):
    pair = Pair(generate(tests))
    commands = {"changed": pair.ours("-q", "--workers", "1"), "testmon": pair.testmon("-q")}
    compare(f"recording {tests:,} generated tests", commands, rounds=1, memory=False, warm_up=0)
    sizes = [
        sum(file.stat().st_size for file in files if file.is_file())
        for files in (
            [*pair.stores[0].parent.iterdir(), *(pair.folder / ".nox/layers/cache/outlines").iterdir()],
            pair.side.glob("data*"),
        )
    ]
    print(f"  store: ours {sizes[0] / 2**20:.1f} MiB with its caches, testmon's {sizes[1] / 2**20:.1f} MiB")
    commands = {"changed": pair.ours("-q"), "testmon": pair.testmon("-q", codes=(0, 5))}
    compare("  nothing changed", commands, rounds=rounds)
    path = pair.folder / "app/m_7.py"
    source, edits = path.read_bytes(), iter(range(100))
    for command in commands.values():
        command.before = lambda: pair.put(path, source.replace(b"base_3(x)", b"base_3(x + %d)" % next(edits)))
    compare("  one function edited", commands, rounds=rounds)
    pair.forget_testmon()


def main():
    parser = argparse.ArgumentParser("nox -s bench -- changed", description=__doc__)
    parser.add_argument("--suites", nargs="*", default=["flask", "click"], metavar="NAME")
    parser.add_argument("--tests", nargs="*", default=[10_000], type=int, help="sizes of generated suites")
    parser.add_argument("--edits", default=12, type=int)
    parser.add_argument("--rounds", default=2, type=int)
    parser.add_argument("--seed", default=1, type=int)
    options = parser.parse_args()
    print(f"Python {sys.version.split()[0]}")
    for name in options.suites:
        suite(name, options)
    for tests in options.tests:
        scale(tests, 3 * options.rounds)
