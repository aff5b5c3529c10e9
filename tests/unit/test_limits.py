"""Input past a limit gets a clear refusal, and input within one an answer, under a cap on memory and time."""

import subprocess
import sys

import pytest

_CAPPED = """
import resource, sys
from pathlib import Path

resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
file = Path(sys.argv[1]).absolute()
try:
    {}
except (MemoryError, RecursionError):
    raise
except Exception as error:
    print(type(error).__module__, error)
"""
PROJECT = """from nox_layers.kinds import Kinds
    from nox_layers.plan.selection import check_meta, members
    from nox_layers.project import open_project
    project = open_project(file.parent, Kinds())
    check_meta(project, [])
    print("nox_layers runs", members(project, "m0", bool, []))"""
READERS = {
    "pyproject.toml": PROJECT,
    "requirements.txt": PROJECT,
    "cassette.yaml": "from nox_layers.fakes.cassettes.storage import load; load(file)",
    "cassette.json": "from nox_layers.fakes.cassettes.storage import load; load(file)",
    "scenario.json": "from nox_layers.fakes.scenario import Scenario; Scenario.from_json(file.read_text())",
    "report.json": "from nox_layers.evidence.saved import SavedRun; SavedRun.load(file)",
    "page.md": """from nox_layers.validators.docs import Docs
    print('nox_layers found', len([*Docs(file.parent, None).check(file, [])]))""",
    "ci.yml": "from nox_layers.validators.actions import check_workflow; list(check_workflow(file, file, None))",
}
DEEP = "[" * 50_000 + "]" * 50_000
HUGE = 2 << 30
ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


def metas(depth):
    """Each holds the next one twice."""
    lines = (f'm{n} = ["m{n + 1}", "m{n + 1}"]\n' for n in range(depth))
    return f'[tool.nox-layers.meta]\n{"".join(lines)}m{depth} = ["unit"]'


DOUBLING_GROUPS = "[dependency-groups]\n" + "".join(
    f"g{n} = [{{include-group = 'g{n + 1}'}}, {{include-group = 'g{n + 1}'}}]\n" for n in range(40)
)
CASES = [
    ("pyproject.toml", HUGE, "larger than 32 MiB"),
    ("pyproject.toml", f"a = {DEEP}", "too deeply"),
    ("pyproject.toml", f"a = {'9' * 50_000}", "not valid TOML"),
    ("pyproject.toml", metas(30), "runs ['unit']"),
    ("pyproject.toml", "a." * 50_000 + "a = 1", "too deeply"),
    ("pyproject.toml", metas(5000), "32"),
    ("pyproject.toml", DOUBLING_GROUPS, "runs"),
    ("requirements.txt", HUGE, "larger than 32 MiB"),
    ("cassette.yaml", HUGE, "limit of 64 MiB"),
    ("cassette.yaml", "[" * 101 + "]" * 101, "limit of 100"),
    ("cassette.yaml", ALIASES, "limit of 64 MiB"),
    ("cassette.json", DEEP, "recursion"),
    ("scenario.json", DEEP, "too deeply"),
    ("report.json", f'{{"details": {DEEP}}}', "not JSON"),
    ("page.md", HUGE, "larger than 5 MB"),
    ("page.md", f"---\na: {DEEP}\n---\n", "too deeply"),
    ("page.md", f"```\n{'nox -l ' * 30_000}\n```\n{'{#a' * 30_000}", "found 0"),
    ("ci.yml", HUGE, "larger than 5 MB"),
    ("ci.yml", DEEP, "too deeply"),
    ("ci.yml", ALIASES, "has no `jobs`"),
]


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory holds only on Linux")
@pytest.mark.parametrize(("name", "content", "answer"), CASES, ids=[f"{case[0]} {case[2]}" for case in CASES])
def test_limit(tmp_path, name, content, answer):
    with (tmp_path / name).open("w") as file:
        file.truncate(content) if content == HUGE else file.write(content)
    command = [sys.executable, "-c", _CAPPED.format(READERS[name]), name]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.startswith("nox_layers") and answer in done.stdout, done
