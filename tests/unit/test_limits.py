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
    "contract.json": "from nox_layers.testing import assert_contract; assert_contract({}, file)",
    "value.json": """from nox_layers.testing import assert_contract
    try: assert_contract(file.read_text(), 'contract.json')
    except AssertionError as error: print('nox_layers', error)""",
    "plugin.json": "from nox_layers.fakes.host import manifest; manifest.read(file)",
    "events.txt": """from nox_layers.testing import EventListener, StubSite
    page = (200, file.read_bytes() + b'\\n\\n', {'content-type': 'text/event-stream'})
    with StubSite({'/': page}) as site, EventListener(site.url) as listener:
        print('nox_layers heard', len(listener.wait_for('message').data))""",
    "page.md": """from nox_layers.validators.docs import Docs
    print('nox_layers found', len([*Docs(file.parent, None).check(file, [])]))""",
    "ci.yml": "from nox_layers.validators.actions import check_workflow; list(check_workflow(file, file, None))",
}
DEEP = "[" * 50_000 + "]" * 50_000
HUGE = 2 << 30
ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


def nested(depth):
    return "[" * depth + "]" * depth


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
    ("contract.json", HUGE, "larger than 32 MiB"),
    ("contract.json", DEEP, "too deeply"),
    ("contract.json", f'{{"version": 1, "shape": {{"$": {nested(950)}}}}}', "limit of 100"),
    ("value.json", nested(101), "To pin this shape"),
    ("value.json", nested(102), "limit of 100"),
    ("value.json", DEEP, "too deeply"),
    ("plugin.json", HUGE, "larger than 1 MiB"),
    ("plugin.json", DEEP, "too deeply"),
    ("plugin.json", f'{{"files": {nested(950)}}}', "files must be a list of strings"),
    ("events.txt", f"data: {'x' * (16 * 2**20 - 8)}", "heard 16777208"),
    ("events.txt", f"data: {'x' * 16 * 2**20}", "limit of 16 MiB"),
    ("events.txt", "data: x\n" * (2**21 + 1), "past the limit"),
    ("events.txt", f"data: {DEEP}", "heard 100000"),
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
