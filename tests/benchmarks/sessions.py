"""The sessions that compose layers or prepare for them, and ``init``, on a small and a large project."""

import argparse
import shutil
import sys
from pathlib import Path

from measure import NOX, NOXFILE, WORK, Command, write

_PYPROJECT = """[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "shop"
version = "1"

[dependency-groups]
test = ["pytest"]
lint = ["ruff"]
"""
_PROGRAM = Path(sys.executable).with_name("nox-layers")
_CALLS = {
    "nox -l": [*NOX, "-l"],
    "unit -- --help": [*NOX, "-s", "unit", "--", "--help"],
    **{name: [*NOX, "-s", name] for name in ("doctor", "bootstrap", "unit", "platform", "fast", "check")},
    **{name: [*NOX, "-s", name] for name in ("full", "release")},
    "-j 2, two layers": [*NOX, "-j", "2", "-s", "unit", "workflow"],
    "nox-layers schema": [_PROGRAM, "schema"],
    "nox-layers init": [_PROGRAM, "init"],
}


def project(modules):
    """Each module has ten tests, and twenty data files beside it. They are spread over three layers."""
    folder = WORK / "sessions" / str(modules)
    files = {"noxfile.py": NOXFILE, "pyproject.toml": _PYPROJECT, "src/shop/__init__.py": ""}
    for n in range(0 if folder.exists() else modules):
        tests = "".join(f"\n\ndef test_{k}():\n    assert price({k}) == {k + n}\n" for k in range(10))
        layer = ("unit", "workflow", "linux")[n % 3]
        files[f"src/shop/part{n}.py"] = f"def price(count):\n    return count + {n}\n"
        files[f"tests/{layer}/test_part{n}.py"] = f"from shop.part{n} import price\n{tests}"
        files |= {f"data/{n}/{k}.json": "{}" for k in range(20)}
    return write(folder, files)


def main():
    parser = argparse.ArgumentParser("nox -s bench -- sessions", description=__doc__)
    parser.add_argument("--modules", nargs="+", type=int, default=[15, 1500])
    parser.add_argument("--only", nargs="+", default=list(_CALLS), choices=_CALLS)
    options = parser.parse_args()
    for modules in options.modules:
        print(
            f"{modules * 10:,} tests, {modules * 22:,} files: with no .nox, and the best of two runs after it"
        )
        for name in options.only:
            command = Command(_CALLS[name], project(modules))
            shutil.rmtree(command.cwd / ".nox", ignore_errors=True)
            cold, *warm = (command.run()[0] for _ in range(3))
            print(f"  {name:24}{cold:8.2f} s{min(warm):8.2f} s", flush=True)
