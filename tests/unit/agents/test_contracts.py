import copy
import json

import httpx
import pytest

from nox_layers.errors import UserError
from nox_layers.testing import assert_contract, assert_matches_typescript
from nox_layers.testing.contracts import UPDATE_VARIABLE

ORDER = {
    "type": "order",
    "total": 3,
    "lines": [{"sku": "a", "note": None}, {"sku": "b"}],
    "by_id": {"7": True},
}
OPTIONS = {"exact": ["type"], "maps": ["$.by_id"]}


@pytest.fixture
def pin(tmp_path, monkeypatch):
    def pin(value, **options):
        monkeypatch.setenv(UPDATE_VARIABLE, "1")
        assert_contract(value, file := tmp_path / "contracts" / "it.json", **options)
        monkeypatch.delenv(UPDATE_VARIABLE)
        return file

    return pin


def test_a_shape_is_pinned_only_when_asked(pin, tmp_path):
    file = pin(ORDER, **OPTIONS)
    with pytest.raises(AssertionError, match=r"does not exist.*--update-contracts"):
        assert_contract(ORDER, tmp_path / "new.json")
    assert not (tmp_path / "new.json").exists()
    assert json.loads(file.read_text()) == {
        "version": 1,
        "shape": {
            "$": "object",
            "$.by_id": "object",
            "$.by_id.*": "boolean",
            "$.lines": "array",
            "$.lines[]": "object",
            "$.lines[].note": "null | absent",
            "$.lines[].sku": "string",
            "$.total": "number",
            "$.type": '= "order"',
        },
    }
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert_contract(httpx.Response(200, json=ORDER | {"total": 0.5, "by_id": {"8": False}}), file, **OPTIONS)


@pytest.mark.parametrize(
    ("change", "line"),
    [
        ({"total": "3"}, '+    "$.total": "string"'),
        ({"new key": 1}, '+    "$[\\"new key\\"]": "number"'),
        ({"type": "refund"}, '-    "$.type": "= \\"order\\""'),
        ({"lines": []}, '-    "$.lines[].sku": "string"'),
    ],
)
def test_a_move_fails_with_a_diff(pin, change, line):
    with pytest.raises(AssertionError) as caught:
        assert_contract(ORDER | change, pin(ORDER, **OPTIONS), **OPTIONS)
    assert line in str(caught.value).splitlines()


def test_a_list_of_mcp_tools(pin):
    from mcp.types import ListToolsResult

    schema = {"type": "object", "properties": {"title": {"type": "string"}}, "required": ["title"]}
    tools = [{"name": name, "description": "Does it", "inputSchema": copy.deepcopy(schema)} for name in "ab"]
    file = pin(ListToolsResult.model_validate({"tools": tools}))
    tools[0]["inputSchema"]["description"] = tools[0]["description"] = "Reworded"
    assert_contract({"jsonrpc": "2.0", "id": 1, "result": {"tools": tools[::-1]}}, file)
    with pytest.raises(AssertionError, match=r'\+    "tool c"'):
        assert_contract([tools[0], tools[1] | {"name": "c"}], file)
    tools[1]["inputSchema"]["properties"]["title"]["type"] = "integer"
    with pytest.raises(AssertionError, match=r'\+ +"type": "integer"'):
        assert_contract(tools, file)


def test_bad_values_and_files(pin, monkeypatch):
    file = pin({})
    with pytest.raises(UserError, match="not valid JSON"):
        assert_contract(httpx.Response(500, text="<html>"), file)
    with pytest.raises(UserError, match="limit of 100 levels"):
        assert_contract("[" * 200 + "]" * 200, file)
    with pytest.raises(AssertionError, match=r"nothing at \$.typo. Did you mean '\$.type'"):
        assert_contract(ORDER, file, exact="typo")
    monkeypatch.setenv(UPDATE_VARIABLE, "1")
    for text, cause in {'{"version": 2}': "newer than ours", '{"mine": 1}': "not a contract"}.items():
        file.write_text(text)
        with pytest.raises(UserError, match=cause):
            assert_contract({}, file)
        assert file.read_text() == text


TYPES = """\ufeff
import type { Base as Stored } from "@/shared";
import { Outside } from "a-package";
// interface Task { commented: string }
const text = `interface Task { quoted: string }`;
export interface Task extends Stored, Omit<Owner, "secret" | Hidden> {
  /** has a } and a ; */ readonly title: "a;b}" | null
  "due-date"?: Date,
  steps: ReadonlyArray<{ done: boolean }>;
  parent?: Task | null;
  extra: Record<string, unknown>;
  run(): void;
}
export interface Task { merged: number }
type Hidden = "pin";
type Owner = { owner: string; secret: string } & { pin: number };
export type Page<T = Owner> = { items: T[]; next?: string };
export type Tasks = Page<Partial<Pick<Task, "id" | "title">>>;
type Event = { kind: "a"; a: 1 } | { kind: "b"; b: { [K in "x" | "y"]: 1 } };
declare namespace Api { export interface Flags { [name: string]: Flag } type Flag = { on: boolean } }
interface Foreign extends Outside { a: 1 }
interface Schemas { all: { Spot: { at: [number, number]; by: Outside } } }
type Spot = Schemas["all"]["Spot"];
type Loop = Loop & { a: 1 };
""".replace("\n", "\r\n")
TASK = {
    "id": 1,
    "owner": "",
    "title": None,
    "steps": [{"done": True}],
    "extra": {"x": {"y": []}},
    "merged": 1,
}


@pytest.fixture
def types(tmp_path):
    (tmp_path / "package.json").touch()
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared/index.ts").write_text('export * from "./base.js";')
    (tmp_path / "shared/base.ts").write_text("export interface Base { id: number }")
    (file := tmp_path / "mes types é.ts").write_bytes(TYPES.encode())
    return file


def test_keys_that_match_typescript(types):
    assert_matches_typescript([TASK, TASK | {"due-date": "today", "parent": TASK}], types, "Task")
    assert_matches_typescript({"items": [{"id": 1}, {}]}, types, "Tasks")
    assert_matches_typescript({"items": [{"owner": "", "secret": "", "pin": 1}]}, types, "Page")
    assert_matches_typescript({"kind": "b", "b": {"x": 1, "y": 1}}, types, "Event")
    assert_matches_typescript({"dark": {"on": True}}, types, "Api.Flags")
    assert_matches_typescript([{"at": [1, 2], "by": {}, "debug": 1}], types, "Spot", ignore=["by", "$.debug"])


@pytest.mark.parametrize(
    ("name", "value", "problem"),
    [
        ("Task", TASK | {"secret": ""}, "$.secret is in the value, and missing from the type"),
        ("Task", TASK | {"parent": {}}, "$.parent.id is required by the type"),
        ("Task", TASK | {"steps": [{"Done": 1}]}, "$.steps[].done is required"),
        ("Task", TASK | {"title": {}}, "$.title is an object"),
        ("Task", [], "no keys to compare"),
        ("Tasks", {"items": [{"owner": ""}]}, "$.items[].owner is in the value"),
        ("Event", {"kind": "b", "b": {"x": 1}}, "$.b.y is required"),
        ("Event", {"kind": "b", "a": 1}, "$.b is required"),
        ("Spot", {"by": {}}, "$.at is required"),
        ("Api.Flags", {"dark": {}}, "$.dark.on is required"),
        ("Foreign", {"a": 1}, "the keys of Outside are not known"),
    ],
)
def test_keys_that_do_not(types, name, value, problem):
    with pytest.raises(AssertionError) as caught:
        assert_matches_typescript(value, types, name)
    assert problem in str(caught.value)


def test_bad_typescript(types):
    for name, cause in {"Tsk": "no interface or type 'Tsk'.*Task", "Loop": "refers to itself"}.items():
        with pytest.raises(UserError, match=cause):
            assert_matches_typescript({}, types, name)
    types.write_text("\ninterface Task { a: string; b: ; }")
    with pytest.raises(UserError, match=":2: this declaration has a syntax error"):
        assert_matches_typescript({}, types, "Task")
