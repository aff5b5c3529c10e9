"""Whatever a file holds, each reader gives a result or our own clear error."""

import contextlib
import copy
import errno
import io
import json
import tempfile
from pathlib import Path

import msgspec
import pytest
import tomlkit
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet

import saved_runs
from nox_layers import protocol
from nox_layers.config import poetry
from nox_layers.durations import parse_duration
from nox_layers.environments.inputs import Inputs
from nox_layers.environments.recipe import recipe_for
from nox_layers.errors import UserError
from nox_layers.evidence.junit import render_junit
from nox_layers.evidence.markdown import render_markdown
from nox_layers.evidence.page import render_page
from nox_layers.evidence.results import judge, read_results
from nox_layers.evidence.saved import SavedRun
from nox_layers.fakes.cassettes import storage
from nox_layers.fakes.scenario import Scenario
from nox_layers.kinds import Kinds
from nox_layers.plan.model import Job
from nox_layers.plugin.isolation.hosts import Hosts, check_entry
from nox_layers.project import open_project
from nox_layers.testing.events import EventListener
from nox_layers.validators.actions import check_workflow
from nox_layers.validators.commands import Sessions
from nox_layers.validators.docs import Docs
from nox_layers.validators.problems import Malformed

seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
ODD = [
    *("", " ", ".", "**a", "[", "\0", "é" * 300, "a b"),
    *(0, -1, 10**400, 1.5, 1e300, float("nan"), True, None),
    *([], [1], [""], [[]], [{}], {}, {"a": 1}, {"a": {}}, {"a": [1]}),
]
CONFIGURATION = """
[tool.nox-layers]
timeout = "1h"
env = { A = "b" }
meta.mine = ["unit"]
groups.all = { sources = ["src"], tests = ["tests"] }
[tool.nox-layers.layers.unit]
kind = "plain"
cwd = "."
paths = ["tests"]
marker = "unit"
exclude = ["tests/slow"]
env = { C = "d" }
budget = 5
requirements = ["requirements.txt"]
packages = ["./lib"]
matrix.old.packages = ["a<2"]
allow-hosts = ["example.com:80"]
workers = 2
test-timeout = "5s"
[tool.nox-layers.layers.script]
command = ["make"]
services = ["postgres"]
"""
DECLARATIONS = """
[project]
name = "shop"
requires-python = ">=3.11"
dynamic = ["version"]
dependencies = ["a"]
optional-dependencies.test = ["b"]
[dependency-groups]
test = ["pytest", { include-group = "lint" }]
lint = ["ruff"]
[tool]
pytest.ini_options = { testpaths = ["tests"], markers = ["slow"], python_files = "test_*.py" }
hatch.envs.test = { dependencies = ["c"], features = ["test"], dependency-groups = ["lint"] }
pdm.dev-dependencies.dev = ["d"]
tox.env_run_base = { deps = ["e"], extras = ["test"] }
[tool.uv]
workspace = { members = ["libs/*"], exclude = ["libs/old"] }
default-groups = ["lint"]
dev-dependencies = ["f"]
find-links = ["wheels"]
sources.a = { path = "lib", editable = true }
[tool.poetry]
extras.more = ["g"]
dependencies = { python = "^3.11", h = { path = "lib" } }
group.dev.dependencies.i = { version = "^1", extras = ["j"], python = "<4", markers = "os_name == 'nt'" }
group.dev.dependencies.k = { path = "lib" }
"""
CASSETTE = {
    "version": 1,
    "interactions": [
        {
            "request": {"method": "GET", "uri": "http://a/", "headers": {"A": ["b"]}, "body": "c"},
            "response": {
                "status": {"code": 200, "message": "OK"},
                "headers": {"Content-Encoding": ["gzip"]},
                "body": {"string": "d"},
            },
        }
    ],
}
SCENARIO = {
    "plan": "a",
    "todos": ["b", {"content": "c"}],
    "questions": [{"question": "d"}],
    "fail_at_phase": "plan",
    "complete_delay": 1,
    "tool_calls": [{"tool": "Read", "input": {"path": "e"}, "output": "f"}],
}
RESULTS = [
    ["start", {"python": "3"}],
    ["selected", ["a", "b"]],
    ["left", {protocol.DESELECTED: 1}],
    ["error", "c", "why"],
    ["result", "a", "failed", 1.0, 0.1, "gw0", "why"],
    ["end", 1],
]
WORKFLOW = {
    "env": {"NOXSESSION": "unit"},
    "jobs": {
        "a": {
            "strategy": {"matrix": {"name": ["unit"], "include": [{"name": "b"}]}},
            "steps": [{"uses": "a/b@v1"}, {"run": "nox -s ${{ matrix.name }}", "working-directory": "."}],
        }
    },
}


def places(data, path=()):
    yield path
    for key in data if isinstance(data, dict) else range(len(data)) if isinstance(data, list) else ():
        yield from places(data[key], (*path, key))


def replaced(data, path, value):
    if not path:
        return value
    data = copy.copy(data)
    data[path[0]] = replaced(data[path[0]], path[1:], value)
    return data


def texts(*words):
    """Made of a format's own words, which plain random text would seldom hit."""
    return st.lists(st.sampled_from([*words, " ", "\n", "\0", "é", "٣"]), max_size=12).map("".join)


@contextlib.contextmanager
def folder_with(files):
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(UserError):
        for name, data in files.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(data if isinstance(data, bytes) else data.encode())
        yield Path(folder)


def read_project(data, name="pyproject.toml"):
    with folder_with({"tests/test_a.py": "", "requirements.txt": "", name: data}) as root:
        try:
            project = open_project(root, Kinds())
            for layer in project.layers.values():
                if recipe := recipe_for(project, Job(layer=layer), [], wheel=False):
                    Inputs(recipe, root, root / ".nox")
        except OSError as error:  # Shown as one line, like our own.
            assert error.errno == errno.ENAMETOOLONG


def read_cassette(data, name="a.yaml"):
    with folder_with({name: data}) as folder, contextlib.suppress(storage.CassetteError):
        storage.load(folder / name)


def read_scenario(data):
    with contextlib.suppress(UserError):
        Scenario.from_json(data).calls()


def read_report(data, results=""):
    with folder_with({"report.json": data, f"unit/{protocol.RESULTS}": results}) as folder:
        saved = SavedRun.load(folder / "report.json")
        assert render_page(saved, "shop", None) and render_markdown(saved) and render_junit(saved)


def read_workflow(data):
    with folder_with({"a.yml": data}) as root, contextlib.suppress(Malformed):
        list(check_workflow(root / "a.yml", root, Sessions(["unit"])))


def as_toml(data):
    try:
        return tomlkit.dumps(data)
    except (ValueError, TypeError):  # It has no null, and its top is a table.
        return ""


def as_lines(data):
    return "\n".join(map(json.dumps, data if isinstance(data, list) else [data]))


def report():
    records = saved_runs.records
    record = records.Record(
        name="unit",
        status="failed",
        folder="unit",
        budget=1,
        commands=[["pytest"]],
        failures=[saved_runs.result("a.py::b", "failed", "why")],
        slowest=[saved_runs.result("a.py::b")],
        findings=[records.Finding("screenshot", "c", "a.py::b", "d.png")],
    )
    details = {"notes": [{"text": "e", "time": 1}], "merged": [{"command": ["nox"], "platform": "linux"}]}
    return msgspec.to_builtins(records.Report(verdict="failed", layers=[record], details=details))


FORMATS = {
    "configuration": (tomlkit.parse(CONFIGURATION).unwrap(), as_toml, read_project),
    "declarations": (tomlkit.parse(DECLARATIONS).unwrap(), as_toml, read_project),
    "yaml cassette": (CASSETTE, yaml.safe_dump, read_cassette),
    "json cassette": (CASSETTE, json.dumps, lambda data: read_cassette(data, "a.json")),
    "scenario": (SCENARIO, json.dumps, read_scenario),
    "results": (RESULTS, as_lines, lambda data: read_report(json.dumps(report()), data)),
    "report": (report(), json.dumps, read_report),
    "workflow": (WORKFLOW, yaml.safe_dump, read_workflow),
}


@pytest.mark.parametrize("name", FORMATS)
@seeded
@given(st.data())
def test_a_file_with_a_wrong_value_or_damaged_bytes(name, data):
    sound, write, read = FORMATS[name]
    place, value = data.draw(st.sampled_from(list(places(sound)))), data.draw(st.sampled_from(ODD))
    read(write(replaced(sound, place, value)))
    text = write(sound).encode()
    cut = data.draw(st.integers(0, len(text)))
    read(
        text[:cut] + data.draw(st.binary(max_size=3)) + text[cut + data.draw(st.sampled_from([0, 1, 9999])) :]
    )


def test_results_that_are_cut_short_are_never_green(tmp_path):
    text = as_lines(
        [["selected", ["a", "b"]], ["result", "a", "passed"], ["result", "b", "passed"], ["end", 0]]
    )
    for size in range(len(text) + 1):
        (tmp_path / protocol.RESULTS).write_text(text[:size])
        assert (judge("unit", read_results(tmp_path), 0).status == "passed") == (size == len(text))


@seeded
@given(
    texts(
        "-r",
        "-c",
        "-e",
        "-f",
        "=",
        "./lib",
        "requirements.txt",
        "a @ ",
        "file:lib",
        "%00",
        "${A}",
        "\\",
        "#",
        "[",
        "x" * 300,
    )
)
def test_requirements(text):
    read_project(text, "requirements.txt")


@seeded
@given(
    texts(
        "#",
        "[a]",
        "(",
        ")",
        "a.md",
        "/",
        "..",
        "%00",
        "?",
        "---",
        "a:",
        "```",
        "<a href=",
        ">",
        "<![",
        "nox -s ",
    )
)
def test_markdown(text):
    with folder_with({"a.md": text, "mkdocs.yml": ""}) as root, contextlib.suppress(Malformed):
        list(Docs(root, Sessions(["unit"])).check(root / "a.md", ["title"]))


@seeded
@given(texts("1", "0.5", "9" * 13, ".", "-", "s", "M", "ms", "h") | st.floats() | st.sampled_from([10**400]))
def test_durations(value):
    try:
        assert 0 <= parse_duration(value) < float("inf")
    except ValueError as error:
        assert "is not a duration" in str(error)


@seeded
@given(texts("^", "~", ">=", "<", "!=", ",", "|", "0", "1", ".", "..", "*", "v", "a1", "-"))
def test_any_poetry_constraint(text):
    with contextlib.suppress(UserError):
        poetry.specifier(text)


@seeded
@given(st.sampled_from(["^", "~", "", ">=", "== "]), st.lists(st.integers(0, 11), min_size=1, max_size=3))
def test_a_poetry_constraint_allows_its_own_version(operator, numbers):
    version = ".".join(map(str, numbers))
    allowed = SpecifierSet(poetry.specifier(operator + version))
    assert version in allowed and ("12" in allowed) == (operator == ">=")


@seeded
@given(
    texts(
        "a",
        ".",
        "*",
        ":",
        "[",
        "]",
        "::1",
        "127.0.0.1",
        "80",
        "9" * 5000,
        "/",
        "@",
        "@default",
        "ß" * 60,
        "\x85",
        "א",
    )
)
def test_allow_hosts(entry):
    try:
        check_entry(entry)
    except ValueError as error:
        assert "is not an allow-hosts entry" in str(error)
    else:
        Hosts(entry).has("example.com", 80)


@seeded
@given(texts("data", "event", "id", "retry", ":", "\n\n", "\r", "{", '{"type": 1}', "9" * 400))
def test_server_sent_events(text):
    stream = io.StringIO(f"{text}\n\nevent: last\ndata: 1\n\n", newline=None)
    *_, last = EventListener("http://127.0.0.1/")._parse(stream)
    assert (last.name, last.data) == ("last", 1)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('[project]\ndependencies = "requests"', "project.dependencies: write a list here"),
        ("[tool.poetry.dependencies]\na = [{ python = 3.9 }]", "dependencies.a.python: write a string here"),
        ("[project]\n".encode("utf-16-le"), "save it as UTF-8"),
    ],
)
def test_a_slip_in_another_tools_table_is_named(project, text, problem):
    with pytest.raises(UserError, match=problem):
        open_project(project.write({"pyproject.toml": text}).root, Kinds())


def test_an_anchor_matches_however_its_accents_are_stored(tmp_path):
    (tmp_path / "a.md").write_text("# Cafe\u0301\n# Thé\n[a](#café) [b](#the\u0301)", encoding="utf-8")
    assert not list(Docs(tmp_path, Sessions([])).check(tmp_path / "a.md", []))
