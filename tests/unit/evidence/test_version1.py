"""Files that version 1 of each format wrote. Users keep such files, so never regenerate or edit version1/."""

import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import msgspec
import pytest

from nox_layers.errors import UserError
from nox_layers.evidence.saved import SavedRun
from nox_layers.fakes.cassettes import storage
from nox_layers.fakes.cassettes.cassette import Cassette
from nox_layers.fakes.cassettes.messages import CassetteError, Request, Response, request_of
from nox_layers.testing import assert_contract

STORED = Path(__file__).with_name("version1")
ORDER = {
    "type": "order",
    "paid": True,
    "lines": [{"price": 1.5, "note": None}, {"price": 2}],
    "by id": {"7": "thé"},
}
SENT = {"Content-Type": ["application/json"], "Authorization": ["SCRUBBED"]}
COOKIES = {"Set-Cookie": ["a=SCRUBBED; Path=/", "b=SCRUBBED"]}
EXCHANGES = [
    (
        Request(
            SENT, '{"item": "thé", "count": 1}'.encode(), "POST", "http://shop.test/orders?api_key=SCRUBBED"
        ),
        Response(COOKIES, b'{"id": 7}', 201, "Created", {"http_version": "HTTP/1.1"}),
    ),
    (
        Request({}, b"", "GET", "http://shop.test/old"),
        Response({}, "two\nlines é".encode(), 200, "OK", {"url": "http://shop.test/new"}),
    ),
    (Request({}, b"\xff\0", "PUT", "http://shop.test/logo"), Response({}, b"\x89PNG\0", 200, "OK")),
]


@pytest.fixture(autouse=True)
def nothing_is_updated(monkeypatch):
    monkeypatch.delenv("NOX_LAYERS_UPDATE_CONTRACTS", raising=False)


def only_as_in(stored, read):
    """``read``, less the fields that later releases have added."""
    if isinstance(stored, dict):
        return {key: only_as_in(value, read[key]) for key, value in stored.items()}
    return (
        [only_as_in(*pair) for pair in zip(stored, read, strict=True)] if isinstance(stored, list) else read
    )


def test_a_report_keeps_every_field_and_result():
    run, stored = SavedRun.load(file := STORED / "report/report.json"), json.loads(file.read_bytes())
    assert only_as_in(stored, msgspec.to_builtins(run.report)) == stored
    assert {test.id.partition("::")[2]: test.outcome for test in run.tests(run.report.layers[0])} == {
        "test_total[1]": "passed",
        "test_total[2]": "failed",
        "test_skipped": "skipped",
        "test_vat[0]": "xfailed",
        "test_vat[1]": "xpassed",
    }


def test_a_report_renders_and_merges(project):
    output = shutil.copytree(STORED / "report", project.root / ".nox/layers")
    assert project.nox("-s", "report").code == 0
    for name in ("report.html", "report.md"):
        text = (output / name).read_text(encoding="utf-8")
        for fact in (
            "assert 2 == 1",
            "thé",
            "the script broke",
            "no till",
            "/cart at 375 px",
            "57%",
            "shop/new.py",
        ):
            assert fact in text, name
    counts = ElementTree.parse(output / "junit.xml").getroot().attrib
    assert counts.items() >= {"tests": "9", "failures": "1", "errors": "1"}.items()
    merged = project.nox("-s", "report", "--", "--merge", str(STORED / "report"))
    assert merged.report["reasons"] == ["unit failed", "script failed"], merged


@pytest.mark.parametrize(("name", "count"), [("cassette.yaml", 3), ("cassette.json", 2)])
def test_a_cassette_reads_and_replays(name, count):
    assert storage.load(STORED / name) == EXCHANGES[:count]
    asked = request_of("POST", "http://shop.test/orders?api_key=other-key", {}, '{"count":1,"item":"thé"}')
    assert Cassette(STORED / name).play(asked) == EXCHANGES[0][1]


def test_a_contract_holds_the_same_values():
    options = {"exact": ["type"], "maps": ['["by id"]']}
    assert_contract(ORDER, STORED / "contract.json", **options)
    with pytest.raises(AssertionError, match="has moved"):
        assert_contract(ORDER | {"type": "refund"}, STORED / "contract.json", **options)
    schema = {"type": "object", "required": ["count", "item"]}
    tool = {"name": "order", "inputSchema": schema, "annotations": {"readOnlyHint": False}}
    assert_contract([tool], STORED / "contract-tools.json")


@pytest.mark.parametrize("read", [SavedRun.load, storage.load, lambda file: assert_contract(ORDER, file)])
def test_a_newer_format_is_refused_whatever_it_holds(read, tmp_path, monkeypatch):
    monkeypatch.setenv("NOX_LAYERS_UPDATE_CONTRACTS", "1")
    (file := tmp_path / "newer.json").write_text(text := '{"version": 2, "all else": "has changed"}')
    with pytest.raises(
        (UserError, CassetteError), match=r"newer\.json has format version 2.*upgrade nox-layers$"
    ):
        read(file)
    assert file.read_text() == text
