"""The check and tool sessions, the commands and the agent fixtures, cold and warm, at two sizes."""

import argparse
import shutil
import sys
from pathlib import Path

from measure import NOX, NOXFILE, WORK, Command, compare, write

PROGRAM = Path(sys.executable).with_name("nox-layers")
PYPROJECT = """
[dependency-groups]
lint = ["ruff", "mypy"]

[tool.ruff]
[tool.mypy]
files = ["shop"]

[tool.nox-layers.layers.unit]
paths = ["tests"]
ci-shards = {shards}
"""
MODULE = "\n\n".join(f"def f{n}(a: int) -> int:\n    return a + {n}\n" for n in range(50))
SECTION = """
## Part {n}

Some *words* about `f{n}`, and a [link](page0.md#part-{n}) to more of them. They go on for a line or two,
as prose does, before they come to **a point**.

- One thing, and
- another.

| Key | Meaning |
|---|---|
| `a` | The first |

```sh
nox -s unit -- -k f{n}
```
"""
JOB = f"""
  job{{n}}:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@{"a" * 40}
        with:
          persist-credentials: false
      - name: Test
        run: nox -s unit
"""
FIXTURES = {
    "none": "def test_it(n): pass",
    "clock": "def test_it(n, clock): clock.advance('1h')",
    "fake_anthropic": "def test_it(n, fake_anthropic): pass",
    "mock_agent": "def test_it(n, mock_agent): pass",
    "contract": "def test_it(n, contract): contract('order', {'lines': [{'price': n}]})",
    "cassette": "def test_it(n, cassette): pass",
}


def _project(size):
    """``size`` modules and pages, and a tenth as many workflows."""
    shutil.rmtree(folder := WORK / "tools" / str(size), ignore_errors=True)
    page, workflow = ("".join(part.format(n=n) for n in range(10)) for part in (SECTION, JOB))
    files = {
        "noxfile.py": NOXFILE,
        "pyproject.toml": PYPROJECT.format(shards=size // 5),
        "tests/test_a.py": "",
    }
    for n in range(size):
        files |= {f"shop/m{n}.py": MODULE, f"docs/page{n}.md": page}
        files[f".github/workflows/w{n // 10}.yml"] = f"on: push\njobs:{workflow}"
    Command(["git", "init", "-q"], write(folder, files)).run()
    return folder


def _time(title, commands, rounds):
    print(f"{title}, first run: {next(iter(commands.values())).run()[0]:.3f} s")
    compare(title, commands, rounds=rounds, memory=False)


def sessions(rounds):
    bare = {"fmt": ["ruff", "format"], "lint": ["ruff", "check"], "typecheck": ["mypy"]}
    for size in (10, 1000):
        folder = _project(size)
        print(f"\n{size} modules and pages")
        for name, (tool, *args) in bare.items():
            commands = {"ours": Command([*NOX, "-s", name], folder)}
            commands[tool] = Command([folder / ".nox" / name / "bin" / tool, *args], folder)
            _time(name, commands, rounds)
        for name in ("docs", "actions", "matrix", "report"):
            commands = {"ours": Command([*NOX, "-s", name], folder), "nox -l": Command([*NOX, "-l"], folder)}
            _time(name, commands, rounds)
        _time("init --github", {"ours": Command([PROGRAM, "init", "--github"], folder)}, rounds)
        new = Command([PROGRAM, "plugin", "new"], folder)
        new.before = lambda made=folder / "blank-plugin": shutil.rmtree(made, ignore_errors=True)
        _time("plugin new", {"ours": new}, rounds)
        validate = Command([PROGRAM, "plugin", "validate", *["blank-plugin"] * (size // 10)], folder)
        _time("plugin validate", {"ours": validate}, rounds)


def fixtures(rounds):
    for count in (1, 1000):
        commands = {}
        for name, test in FIXTURES.items():
            text = f"import pytest\n@pytest.mark.parametrize('n', range({count}))\n{test}\n"
            folder = write(
                WORK / "tools" / f"{name}-{count}", {"noxfile.py": NOXFILE, "tests/test_a.py": text}
            )
            commands[name] = Command([*NOX, "-s", "unit", "--", "--workers", "1"], folder)
            Command([*commands[name].args, "--update-contracts"], folder).run()
        compare(
            f"{count} tests, by the fixture that each uses", commands, rounds=rounds, memory=False, warm_up=0
        )


def main():
    parts = {part.__name__: part for part in (sessions, fixtures)}
    parser = argparse.ArgumentParser("nox -s bench -- tools", description=__doc__)
    parser.add_argument("--parts", nargs="+", default=list(parts), choices=parts)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for name in options.parts:
        parts[name](options.rounds)
