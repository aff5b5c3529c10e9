"""The report's page, in real Chromium."""

import os

import pytest
from playwright.sync_api import expect, sync_playwright

from nox_layers.evidence.drawing import draw_groups
from nox_layers.evidence.page import render_page
from nox_layers.evidence.records import Finding, Record
from nox_layers.services.browser import chromium_on_path
from saved_runs import AWKWARD, layer, many_results, result, save

JOURNEY = "tests/e2e/test_checkout.py::test_paying_with_a_very_long_name_that_has_no_place_to_break[<b>]"
FILE = {
    "path": "src/shop/cart.py",
    "percent": 50,
    "shown": "50",
    "statements": 8,
    "missed": 4,
    "missing": "5-8",
    "layers": ["unit"],
}
COVERAGE = {
    "total": "50",
    "floor": 90,
    "files": [FILE],
    "changed": {"base": "main", "missed": {FILE["path"]: "7"}},
}
SHARED = {"source_files": ["a.py"], "test_files": []}
GROUPS = {
    "groups": [{"name": name, **SHARED} for name in ("cart", "pay")],
    "overlaps": [{"groups": ["cart", "pay"], **SHARED}],
}


@pytest.fixture(scope="module")
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium_on_path(os.environ, headed=False))
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def file(chromium, tmp_path_factory):
    output, blank = tmp_path_factory.mktemp("layers"), chromium.new_page()
    files = {"page.png": blank.screenshot(), "server.log": b"POST /pay 500", "trace.zip": b"PK private"}
    blank.close()
    kinds = {"page.png": "screenshot", "server.log": "server-log", "trace.zip": "trace"}
    findings = [Finding(kind, AWKWARD, JOURNEY, name) for name, kind in kinds.items()]
    layers = [
        layer(output, "e2e", [result(JOURNEY, "failed", AWKWARD)], files, findings=findings),
        layer(output, "unit", many_results(1000), budget=1, test_seconds=2.5),
        Record(name="postgres", status="gated", reason="no server", remedy="set TEST_POSTGRES_DSN"),
        Record(name="coverage", status="passed", is_check=True, details={"coverage": COVERAGE}),
    ]
    run = save(output, layers, details={"notes": [{"text": AWKWARD, "time": 0}]})
    # Away from the run's folder, as when it is sent to somebody.
    file = tmp_path_factory.mktemp("elsewhere") / "report.html"
    file.write_text(render_page(run, "shop", draw_groups(GROUPS)), encoding="utf-8")
    return file


@pytest.fixture
def open_page(chromium, file):
    contexts, problems = [], []

    def open_page(**options):
        contexts.append(chromium.new_context(offline=True, **options))
        page = contexts[-1].new_page()
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", problems.append)
        page.on("request", lambda request: request.url == file.as_uri() or problems.append(request.url))
        page.goto(file.as_uri())
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert problems == []


def test_failures_come_first_with_their_evidence_as_text(open_page):
    page = open_page()
    sections = page.locator("section").evaluate_all("all => all.map(section => section.id)")
    assert sections == [
        "failures",
        "layers",
        "not-run",
        "notes",
        "timeline",
        "slowest",
        "coverage",
        "groups",
        "tests",
        "commands",
    ]
    card = page.locator(".failure").first
    expect(card.locator("pre").first).to_contain_text('</script><img src=x onerror="document.title=1">')
    expect(card).to_contain_text("Unscrubbed")
    expect(card).to_contain_text("POST /pay 500")
    assert page.title() == "Failed · shop"
    assert page.locator("img").evaluate_all("all => all.map(image => image.naturalWidth)") == [1280]
    expect(page.locator("#not-run")).to_contain_text("set TEST_POSTGRES_DSN")
    expect(page.locator("#layers")).to_contain_text("over 1.0s")
    expect(page.locator("#timeline .label")).to_have_text(["e2e", "gw0", "unit", "gw0", "gw1", "gw2", "gw3"])
    expect(page.locator("#groups .edge")).to_have_text("cart and pay share 1 source file")


def test_it_can_be_searched_and_filtered_by_keyboard(open_page):
    page = open_page()
    matches, keyboard = page.locator("#matches"), page.keyboard
    expect(matches).to_have_text("1,001 of 1,001")
    keyboard.press("/")
    keyboard.type("PART_10 507")
    expect(matches).to_have_text("1 of 1,001")
    expect(page.locator(".failure:visible")).to_have_count(1)
    expect(page.locator("#timeline")).to_be_hidden()
    keyboard.press("Escape")
    expect(page.locator(".failure:visible")).to_have_count(3)

    page.get_by_role("button", name="failed 3").focus()
    keyboard.press("Tab")
    keyboard.press("Enter")
    expect(matches).to_have_text("10 of 1,001")
    page.locator("#rows summary").first.press("Enter")
    expect(page.locator("#rows pre:visible")).to_have_text("no GPU")
    page.get_by_role("button", name="all").press("Space")
    page.get_by_role("combobox", name="Layer").select_option("unit")
    expect(matches).to_have_text("1,000 of 1,001")
    page.get_by_role("button", name="Show more").press("Enter")
    expect(page.locator("#rows > li")).to_have_count(250)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_fits_a_phone_in_either_theme(open_page, scheme):
    page = open_page(viewport={"width": 340, "height": 700}, color_scheme=scheme)
    assert page.evaluate("document.documentElement.scrollWidth") == 340

    def is_dark():
        return page.evaluate("+getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0] < 128")

    assert is_dark() == (scheme == "dark")
    page.get_by_role("button", name="light and dark").click()
    assert is_dark() != (scheme == "dark")
