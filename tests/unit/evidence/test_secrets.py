import json
import zipfile
from urllib.parse import quote

import pytest

from nox_layers.config.model import Layer, LayerKeys, Project
from nox_layers.evidence.records import Record
from nox_layers.evidence.scrubbing import scrub_job
from nox_layers.evidence.secrets import Scrubber
from nox_layers.fakes.cassettes import scrubbing as cassettes
from nox_layers.fakes.cassettes.messages import request_of
from saved_runs import layer, result, save

LONG = "Zq8xW2vL9mN4bT7cY1kR5dF3gH6jP0sAeUiO"


@pytest.fixture
def scrubber(tmp_path):
    keys = LayerKeys(needs_env=["GATE", ["PIN", "SWITCH"]])
    project = Project(root=tmp_path, layers={"live": Layer(name="live", keys=keys, folder=tmp_path)})
    variables = {
        "GATE": 'dummy "gate"/é',
        "PIN": "4711",
        "SWITCH": "true",
        "SHOP_API_KEY": LONG,
        "POSTGRES_PASSWORD": "postgres",
        "MAX_TOKENS": "1000000",
        "DATABASE_URL": "postgresql://shop:p%40ssw0rd@db/shop",
    }
    return Scrubber.of(project, variables)


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        ('a dummy "gate"/é b', "a [hidden GATE] b"),
        (json.dumps('dummy "gate"/é'), '"[hidden GATE]"'),
        (quote('dummy "gate"/é', safe=""), "[hidden GATE]"),
        ("pin=4711, port 47110", "pin=[hidden PIN], port 47110"),
        ("Login(p@ssw0rd)", "Login([hidden DATABASE_URL])"),
        (f"'{LONG[:8]}...{LONG[-9:]}'", "'[hidden SHOP_API_KEY]...[hidden SHOP_API_KEY]'"),
        (f"- {LONG[7:]}!", "- [hidden SHOP_API_KEY]!"),
        ("redis://:a@b@cache:1/0", "redis://:[hidden]@cache:1/0"),
        ("host=db password=abc user=u", "host=db password=[hidden] user=u"),
        ("User(password='abc'), {'api_key': 'd'}", "User(password='[hidden]'), {'api_key': '[hidden]'}"),
        ("{'Authorization': 'Bearer abcdefgh.ijk'}", "{'Authorization': 'Bearer [hidden]'}"),
        (f"eyJ{'a' * 12}.eyJ{'b' * 12}.{'c' * 20}", f"eyJ{'a' * 12}.[hidden]"),
        ("\x1b[31msk-" + "dummy0" * 5, "\x1b[31msk-[hidden]"),
        (
            "-----BEGIN PRIVATE KEY-----\n" + "dummy\n" * 9 + "-----END",
            "-----BEGIN PRIVATE KEY-----[hidden]-----END",
        ),
    ],
    ids=lambda value: str(len(value)),
)
def test_secrets_are_hidden_in_each_form(scrubber, text, clean):
    assert scrubber(text) == clean
    assert scrubber(clean) == clean


def test_ordinary_text_stays(scrubber):
    text = (
        "true tests/postgres 1000000 http://a:80/b@c login(password=password) task-1234567890123456789012345"
    )
    assert scrubber(text) == text


def test_a_scrubbed_job_still_reads_and_keeps_its_tests_apart(scrubber, tmp_path):
    tests = [
        result("t.py::test[a://u:one@h]", "failed", 'User(password="quoted")'),
        result("t.py::test[a://u:two@h]", "failed", f"é {LONG}"),
    ]
    files = {"server.log": b"\xff\0" + LONG.encode(), "shot.png": b"\0" + LONG.encode()}
    record = layer(tmp_path, "unit", tests, files, commands=[["run", LONG]], details={"a": {"b": [LONG]}})
    scrub_job(record, tmp_path / "runs/1/unit", scrubber)
    run = save(tmp_path, [record])

    ids = [test.id for test in run.tests(run.report.layers[0])]
    assert ids == ["t.py::test[a://u:[hidden]@h]", "t.py::test[a://u:[hidden]@h]~2"]
    for name in ("report.json", "runs/1/unit/results.jsonl", "runs/1/unit/server.log"):
        assert not any(
            secret.encode() in (tmp_path / name).read_bytes() for secret in (LONG, "quoted", "u:one")
        )
    assert (tmp_path / "runs/1/unit/shot.png").read_bytes() == files["shot.png"]


def test_a_trace_loses_the_logins_that_it_shows(scrubber, tmp_path):
    events = [
        {"method": "fill", "params": {"value": 'typed "in"'}, "time": 4711},
        {"html": ["INPUT", {"type": "password", "__playwright_value_": 'typed "in"'}]},
        {"cookies": [{"name": "sid", "value": "dummy-cookie-01"}, {"name": "theme", "value": "midnight"}]},
        {"headers": [{"name": "Authorization", "value": "Basic ZHVtbXk6ZHVtbXk="}]},
    ]
    with zipfile.ZipFile(tmp_path / "trace.zip", "w", zipfile.ZIP_DEFLATED) as trace:
        trace.writestr("trace.trace", "".join(json.dumps(event) + "\n" for event in events))
        trace.writestr("resources/a.dat", f"p=typed+%22in%22&k={LONG}&c=dummy-cookie-01&t=midnight")
        trace.writestr("frame.jpeg", b"\xff\xd8\0" + LONG.encode())
    (tmp_path / "download.zip").write_text("not a zip file")
    scrub_job(Record(name="e2e", status="failed"), tmp_path, scrubber)
    with zipfile.ZipFile(tmp_path / "trace.zip") as trace:
        lines, form, frame = map(trace.read, trace.namelist())
    fill, _, _, request = map(json.loads, lines.splitlines())
    assert fill == {"method": "fill", "params": {"value": "[hidden password]"}, "time": 4711}
    assert request["headers"][0]["value"] == "Basic [hidden token]"
    assert form == b"p=[hidden password]&k=[hidden SHOP_API_KEY]&c=[hidden session_token]&t=midnight"
    assert frame.endswith(LONG.encode())


def test_cassettes_know_the_same_keys():
    pem = "-----BEGIN PRIVATE KEY-----\n" + "dummy\n" * 9 + "-----END PRIVATE KEY-----"
    picture = "Qk0AIza" + "dummy" * 8
    body = json.dumps({"file": pem, "old": "sk-" + "dummy0" * 8, "picture": picture})
    scrubbed = cassettes.Scrubber().by_name(request_of("POST", "http://a.test", {}, body))
    assert json.loads(scrubbed.body) == {"file": "SCRUBBED", "old": "SCRUBBED", "picture": picture}
