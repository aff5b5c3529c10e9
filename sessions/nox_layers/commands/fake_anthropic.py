"""nox-layers fake-anthropic PORT"""

import argparse
import signal
import time
from pathlib import Path

from nox_layers.errors import UserError
from nox_layers.fakes.anthropic import FakeAnthropic
from nox_layers.fakes.anthropic_requests import MODELS
from nox_layers.fakes.json_input import read_json
from nox_layers.fakes.scenario import Scenario, refuse_unknown

_REPLY = ("text", "thinking", "tool_calls", "stop_reason", "when", "times")
_ERROR = ("status", "message", "retry_after", "when", "times")


def main(args: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="nox-layers fake-anthropic",
        description=f"Serve a fake Anthropic API on 127.0.0.1. The models are {', '.join(MODELS)}.",
    )
    parser.add_argument("port", metavar="PORT", help="0 takes a free one")
    parser.add_argument("--scenario", metavar="FILE", type=Path, help="a scenario to play, as JSON")
    parser.add_argument("--script", metavar="FILE", type=Path, help="a JSON list of replies and errors")
    options = parser.parse_args(args)
    if not options.port.isdecimal() or float(options.port) > 65535:
        raise UserError(f"{options.port!r} is not a port: give a number from 0 to 65535")
    scenario = options.scenario and Scenario.from_values(read_json(options.scenario), str(options.scenario))
    script = read_json(options.script) if options.script else []
    if not isinstance(script, list) or not all(isinstance(line, dict) for line in script):
        raise UserError(f'{options.script} must hold a list, such as [{{"text": "Hi"}}, {{"status": 429}}]')
    with FakeAnthropic(int(options.port), scenario) as server:
        for line in script:
            fails = "status" in line
            refuse_unknown(line, _ERROR if fails else _REPLY, f"scripted {'error' if fails else 'reply'}")
            (server.fail if fails else server.reply)(**line)
        signal.signal(signal.SIGTERM, lambda *_: parser.exit())
        print(f"ANTHROPIC_BASE_URL={server.url}", flush=True)
        while True:
            time.sleep(3600)
