"""The report as JUnit XML: a suite for each layer. It is red exactly when the run is."""

import shlex
from collections import Counter
from datetime import datetime, timezone
from xml.etree.ElementTree import Element, SubElement, tostring

from nox_layers.evidence import wording
from nox_layers.evidence.records import Record, TestResult
from nox_layers.evidence.saved import SavedRun

_OUTPUT = 20_000
_TAGS = {"failed": "failure", "skipped": "skipped", "xfailed": "skipped", "not_run": "skipped"}


def render_junit(run: SavedRun) -> str:
    report = run.report
    outside_tests = {id(record): test for record, test, _ in wording.failures(run) if test.id == record.name}
    suites, total = [], Counter[str]()
    runs = Counter(test.id for record in report.layers for test in run.tests(record))
    for record in report.layers:
        suite = _suite(run, record, outside_tests.get(id(record)), runs)
        suites.append(_finish(suite, total))
    if report.verdict == "failed" and not total["failures"] + total["errors"]:
        suite = Element("testsuite", name="verdict", time="0")
        _add_case(
            suite, "verdict", TestResult("verdict", "failed", message="\n".join(report.reasons)), "error"
        )
        suites.append(_finish(suite, total))
    counts = "".join(f' {name}="{total[name]}"' for name in ("tests", "failures", "errors"))
    head = f'<?xml version="1.0" encoding="utf-8"?>\n<testsuites name="nox-layers"{counts}>'
    return "\n".join([head, *suites, "</testsuites>\n"])


def _suite(run: SavedRun, record: Record, error: TestResult | None, runs: Counter[str]) -> Element:
    report = run.report
    started = datetime.fromtimestamp(record.started or report.started, timezone.utc).strftime(
        "%Y-%m-%dT%H:%M:%S"
    )
    suite = Element(
        "testsuite", name=wording.plain(record.name), time=f"{record.seconds:.3f}", timestamp=started
    )
    properties = SubElement(suite, "properties")
    facts = [
        ("status", record.status),
        ("revision", wording.revision(report)),
        ("stale", run.stale),
        ("platform", record.details.get("platform", report.platform)),
        ("budget", record.budget and f"{record.budget:g}s"),
        *record.versions.items(),
        *(("command", shlex.join(command)) for command in [report.command, *record.commands]),
        *(("note", note["text"]) for note in report.details.get("notes", [])),
    ]
    for name, value in facts:
        if value:
            SubElement(properties, "property", name=wording.plain(name), value=wording.plain(str(value)))
    tests = run.tests(record)
    for test in tests:
        # Of cases with one name, GitLab shows only the first, which could hide a failure.
        ending = f" ({wording.plain(record.name)})" if runs[test.id] > 1 else ""
        _add_case(suite, record.name, test, _TAGS.get(test.outcome), ending)
    if error:
        _add_case(suite, record.name, error, "error")
    elif not tests:
        whole = TestResult(record.name, "passed", seconds=record.seconds, message=wording.explanation(record))
        _add_case(suite, record.name, whole, "skipped" if record.status in wording.NOT_RUN else None)
    return suite


def _add_case(suite: Element, layer: str, test: TestResult, tag: str | None, ending: str = "") -> None:
    # The names that pytest's own XML has, so that a CI system keeps each test's history.
    address, bracket, parameters = wording.plain(test.id).partition("[")
    file, *inner = address.split("::")
    module = file.removesuffix(".py").replace("/", ".")
    group, name = (".".join([module, *inner[:-1]]), inner[-1]) if inner else (wording.plain(layer), address)
    name += bracket + parameters + ending
    case = SubElement(suite, "testcase", classname=group, name=name, time=f"{test.seconds:.3f}")
    if tag:
        said = "not run" if test.outcome == "not_run" else wording.headline(test.message)
        detail = SubElement(case, tag, message=said)
        detail.text = wording.cut(test.message, _OUTPUT) if tag != "skipped" else None


def _finish(suite: Element, total: Counter[str]) -> str:
    tags = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    counts = {name: sum(1 for _ in suite.iter(tag)) for name, tag in tags.items()}
    total.update(counts)
    suite.attrib.update({name: str(count) for name, count in counts.items()})
    return tostring(suite, encoding="unicode")
