import re
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from nox_layers.config.model import Project
from nox_layers.errors import UserError
from nox_layers.evidence import github
from nox_layers.evidence.junit import render_junit
from nox_layers.evidence.markdown import render_markdown
from nox_layers.evidence.page import render_page
from nox_layers.evidence.records import Finding, Record
from nox_layers.evidence.saved import SavedRun
from saved_runs import AWKWARD, layer, many_results, result, save


@pytest.fixture
def run(tmp_path):
    tests = [
        result("tests/test_a.py::TestCart::test_ok[a::b]"),
        result(
            "tests/test_a.py::test_bad[`<b>|,]", "failed", f"{AWKWARD}\n\ntests/test_a.py:12: AssertionError"
        ),
        result("tests/test_a.py::test_skip", "skipped", AWKWARD),
    ]
    crashed = [result("tests/test_b.py::test_lost", "not_run")]
    layers = [
        layer(tmp_path, "unit", tests, budget=1, test_seconds=2, findings=[Finding("network", AWKWARD)]),
        layer(tmp_path, "workflow", crashed, {"output.log": b"Segmentation fault"}, status="incomplete"),
        Record(name="postgres", status="gated", reason="no server", remedy="set TEST_POSTGRES_DSN"),
    ]
    return save(tmp_path, layers, details={"notes": [{"text": AWKWARD, "time": 0}]})


def test_junit_has_every_test_and_every_layer_that_went_wrong(run):
    root = ElementTree.fromstring(render_junit(run).encode())
    assert (root.get("tests"), root.get("failures"), root.get("errors")) == ("6", "1", "1")
    first = root.find("testsuite/testcase")
    assert (first.get("classname"), first.get("name")) == ("tests.test_a.TestCart", "test_ok[a::b]")
    assert "</script><img" in root.find(".//failure").text and "\\x00red" in root.find(".//failure").text
    assert "Segmentation fault" in root.find(".//error").text
    assert (
        root.find("testsuite[@name='postgres']//skipped").get("message") == "no server: set TEST_POSTGRES_DSN"
    )


def test_junit_is_red_when_only_the_verdict_is(tmp_path):
    run = save(
        tmp_path, [Record(name="live", status="gated")], verdict="failed", reasons=["live did not run"]
    )
    assert ElementTree.fromstring(render_junit(run).encode()).find(".//error").text == "live did not run"


def test_markdown_keeps_output_as_text(run):
    markdown = render_markdown(run)
    html = MarkdownIt("commonmark").enable("table").render(markdown)
    assert "<img" not in html and "<b>" not in html and "</script>" not in html
    assert re.findall(r"<h3>(.*)</h3>", html) == ["Failures", "Layers", "Not run", "Manual checks"]
    assert "@someone" not in re.sub(r"(?s)<code.*?</code>", "", html)
    assert "over budget" in html and "no server: set TEST_POSTGRES_DSN" in html


def test_huge_output_is_cut_and_kept_whole(tmp_path):
    huge = "first\n" + "x" * 3_000_000 + "\nlast"
    run = save(
        tmp_path, [layer(tmp_path, "unit", [result("t.py::big", "failed", huge), *many_results(6000)])]
    )
    page = render_page(run, "shop")
    assert len(page) < 1_000_000 and len(render_markdown(run)) < 65_536 and len(render_junit(run)) < 1_000_000
    assert (tmp_path / re.search(r'The whole output: <a href="(.*?)"', page)[1]).read_text() == huge


def test_a_report_cannot_embed_a_file_outside_its_run(tmp_path):
    (tmp_path / "private.txt").write_text("private words")
    output, findings = tmp_path / "layers", [Finding("server-log", "log", path="../../../../private.txt")]
    assert "private words" not in render_page(save(output, [layer(output, "e2e", findings=findings)]), "shop")


def test_annotations_are_one_line_each_and_point_at_the_failure(run, tmp_path, monkeypatch, capsys):
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests/test_a.py").touch()
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_WORKSPACE", str(tmp_path))
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary.md"))
    github.publish(run.report, Project(root=tmp_path, layers={}))
    first, second = capsys.readouterr().out.splitlines()
    title = "unit%3A tests/test_a.py%3A%3Atest_bad[`<b>|%2C]"
    assert first.startswith(f"::error title={title},file=tests/test_a.py,line=12::")
    assert "%0A::warning::x 100%25" in first and second.startswith("::error title=workflow::")
    assert (tmp_path / "summary.md").read_text(encoding="utf-8").startswith("## ❌ Failed")


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b'{"version": 1, "verdict": "pass', "truncated"),
        (b"", "truncated"),
        (b'{"created": 1, "tests": []}', "not a report of nox-layers"),
        (b'{"version": 1, "verdict": "passed", "layers": [], "details": {"notes": 1}}', "not a report"),
        (b'{"version": 2}', "upgrade nox-layers"),
    ],
)
def test_a_bad_record_is_named(tmp_path, content, said):
    (tmp_path / "report.json").write_bytes(content)
    with pytest.raises(UserError, match=f"report.json.*{said}"):
        SavedRun.load(tmp_path / "report.json")


def test_junit_tells_a_test_on_two_platforms_apart(tmp_path):
    """GitLab keeps only the first case of a name, and would show the pass alone."""
    linux = layer(tmp_path, "unit", [result("t.py::test_a"), result("t.py::test_b")])
    windows = layer(tmp_path, "unit on windows", [result("t.py::test_a", "failed")])
    cases = ElementTree.fromstring(render_junit(save(tmp_path, [linux, windows])).encode()).iter("testcase")
    assert [(case.get("classname"), case.get("name")) for case in cases] == [
        ("t", "test_a (unit)"),
        ("t", "test_b"),
        ("t", "test_a (unit on windows)"),
    ]
