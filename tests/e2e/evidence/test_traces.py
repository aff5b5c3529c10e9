"""A failed journey's trace, from real Chromium."""

import json
import zipfile

JOURNEY = """
import os
from nox_layers.testing import StubSite

FORM = '<form method=post action=/in><input name=u><input name=p type=password><button>Go</button></form>'
HOME = "<p>Welcome<script>fetch('/api', {headers: {'X-Api-Key': 'dummy-' + 'header'}})</script>"
COOKIE = {"set-cookie": "sid=" + "dummy-" + "cookie-0123; HttpOnly"}

def test_login(page):
    with StubSite({"/": FORM, "POST /in": (200, HOME, COOKIE), "/api": {}}) as site:
        page.goto(site.url)
        page.fill("[name=u]", os.environ["SHOP_GATE"])
        page.fill("[name=p]", 'dummy-' + '"typed"')
        with page.expect_response("**/api"):
            page.click("button")
        assert page.title() == "Home"
"""


def test_a_trace_keeps_no_login_and_still_reads(project):
    layer = '[tool.nox-layers.layers.e2e]\npaths = ["tests"]\nneeds-env = ["SHOP_GATE"]\n'
    project.write({"pyproject.toml": layer, "tests/test_login.py": JOURNEY})
    run = project.nox("-s", "e2e", env={"SHOP_GATE": "dummy-gate"})
    assert run.layer("e2e[chromium]")["counts"]["failed"] == 1, run
    with zipfile.ZipFile(next(project.root.glob(".nox/layers/runs/**/trace.zip"))) as trace:
        members = {name: trace.read(name) for name in trace.namelist()}
    text = b"\n".join(members.values())
    for secret in (b"dummy-gate", b"dummy-header", b"dummy-cookie", b'dummy-\\"typed', b"dummy-%22typed"):
        assert secret not in text
    events = [
        json.loads(line) for name in members if name.endswith(".trace") for line in members[name].splitlines()
    ]
    filled = [event["params"]["value"] for event in events if event.get("method") == "fill"]
    assert filled == ["[hidden SHOP_GATE]", "[hidden password]"] and b"<p>Welcome" in text
    assert any(data.startswith(b"\xff\xd8") for data in members.values())
