"""What isolation adds to a run, cassette replay against pytest-recording, and a year on the clock."""

import argparse
import json
import socket
import sys
from pathlib import Path

from measure import NOX, NOXFILE, WORK, Command, compare, uv, write
from suites import generated, published

import nox_layers

_WITHOUT = f"""from nox_layers.steps import Step, isolation

isolation.STEP = Step()

{NOXFILE}"""

_REPLAY = """import {client}
import pytest


@pytest.mark.{marker}
def test_replay():
    with {client}.{session}() as session:
        for number in range({size}):
            reply = session.post(f"{url}/orders/{{number}}?full=1", json={{"count": number, "item": "tea"}})
            assert reply.json()["id"] == number
"""

_CLOCK = """def test_clock(clock):
    job = clock.{job}
    clock.advance("{days}d")
    assert job.runs == {days} * 24 * 60
"""


def overhead(options):
    for name in options.suites:
        folder = generated("isolation", int(name)) if name.isdecimal() else published(name, "isolation")
        write(folder, {"without_nox.py": _WITHOUT})
        commands = {
            "without isolation": Command([*NOX, "-f", "without_nox.py", "-s", "unit"], folder, codes=(0, 1)),
            "with isolation": Command([*NOX, "-s", "unit"], folder, codes=(0, 1)),
        }
        compare(f"nox -s unit on {name}", commands, rounds=options.rounds, memory=False, warm_up=2)


def _cassette(url, size):
    import yaml

    def interaction(number):
        body = json.dumps({"id": number, "lines": [{"item": "tea", "price": price} for price in range(20)]})
        headers = {"Content-Type": ["application/json"], "Content-Length": [str(len(body))]}
        return {
            "request": {
                "method": "POST",
                "uri": f"{url}/orders/{number}?full=1",
                "headers": {"Accept": ["*/*"], "Content-Type": ["application/json"]},
                "body": json.dumps({"count": number, "item": "tea"}),
            },
            "response": {
                "status": {"code": 200, "message": "OK"},
                "headers": headers,
                "body": {"string": body},
            },
        }

    return yaml.safe_dump({"interactions": [interaction(number) for number in range(size)], "version": 1})


def replay(options):
    """Both read the same file in one virtualenv, and the peer keeps its default of not matching bodies."""
    venv = WORK / "isolation" / "replay"
    if not venv.exists():
        uv("venv", "--python", sys.executable, venv)
        uv("pip", "install", "--python", venv, "pytest-recording", "requests", "httpx")
    environment = {"PYTHONPATH": str(Path(nox_layers.__file__).parent.parent)}
    # Bound but not listening, so a request that is not replayed fails.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        for size in (1_000, 10_000):
            cassette = _cassette(url, size)
            for client, session in (("requests", "Session"), ("httpx", "Client")):
                commands = {}
                for name, marker, plugin in (
                    ("nox-layers", "cassette", ["-p", "nox_layers.plugin", "-p", "no:recording"]),
                    ("pytest-recording", "vcr", []),
                ):
                    test = _REPLAY.format(client=client, session=session, marker=marker, size=size, url=url)
                    files = {
                        "test_it.py": test,
                        "cassettes/test_it/test_replay.yaml": cassette,
                        "pytest.ini": "",
                    }
                    folder = write(WORK / "isolation" / name, files)
                    commands[name] = Command([venv / "bin" / "pytest", *plugin], folder, environment)
                if size > 1_000:  # Its time grows with the square of the size.
                    del commands["pytest-recording"]
                compare(f"{size:,} requests through {client}", commands, rounds=1, warm_up=0)


def clock(options):
    for job in ('every("1m", int)', 'cron("* * * * *", int)'):
        commands = {}
        for days in (1, 36, 365):
            files = {"test_it.py": _CLOCK.format(job=job, days=days), "pytest.ini": ""}
            folder = write(WORK / "isolation" / f"clock-{days}", files)
            commands[f"{days} days"] = Command([sys.executable, "-m", "pytest"], folder)
        compare(f"clock.{job}", commands, rounds=1, warm_up=0)


def main():
    parts = {part.__name__: part for part in (overhead, replay, clock)}
    parser = argparse.ArgumentParser("nox -s bench -- isolation", description=__doc__)
    parser.add_argument("--parts", nargs="+", default=list(parts), choices=parts)
    parser.add_argument("--suites", nargs="+", default=["flask", "jinja2", "click"], metavar="NAME_OR_SIZE")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    for name in options.parts:
        parts[name](options)
