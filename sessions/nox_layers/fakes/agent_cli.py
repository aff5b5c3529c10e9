"""nox-layers-mock-agent: plays MOCK_CLI_SCENARIO in an agent program's stream-json protocol."""

from __future__ import annotations

import itertools
import json
import os
import queue
import sys
import threading
import time
import uuid
from typing import Any

from nox_layers.errors import UserError
from nox_layers.fakes import messages
from nox_layers.fakes.agent import AgentEvent, AgentRun
from nox_layers.fakes.json_input import parse_json
from nox_layers.fakes.messages import Json
from nox_layers.fakes.scenario import VARIABLE, Scenario

#: The release of the real program whose protocol this follows.
VERSION = "2.1.358"
_LONGEST_LINE = 32 * 2**20
_USAGE = f"""usage: nox-layers-mock-agent [--input-format stream-json | -p PROMPT] [OPTION ...]

Plays the scenario in {VARIABLE} (JSON) for each prompt, as stream-json.
It takes the real agent's options, and ignores those that do not bear on it."""


def main() -> int:
    options = _parse_options(sys.argv[1:])
    if options.keys() & {"-h", "--help"}:
        print(_USAGE)
    elif options.keys() & {"-v", "--version"}:
        print(f"{VERSION} (nox-layers mock agent)")
    else:
        try:
            scenario = Scenario.from_json(os.environ.get(VARIABLE, "").strip() or "{}", VARIABLE)
            return _Session(scenario, options).serve()
        except UserError as error:
            print(f"nox-layers-mock-agent: {error}", file=sys.stderr)
            return 2
        except BrokenPipeError:
            return 1
        except KeyboardInterrupt:
            return 130
    return 0


def _parse_options(args: list[str]) -> dict[str, str]:
    # Not argparse: it cannot tell an unknown option's value from an option.
    options = {}
    for arg, following in itertools.zip_longest(args, args[1:], fillvalue=""):
        if arg.startswith("-"):
            name, equals, value = arg.partition("=")
            options[name] = value if equals or following.startswith("-") else following
    return options


class _Session:
    """The main thread plays turns. Another reads, so that an interrupt is seen in the middle of one."""

    def __init__(self, scenario: Scenario, options: dict[str, str]) -> None:
        self.scenario, self.options = scenario, options
        self.id = options.get("--session-id") or options.get("--resume") or str(uuid.uuid4())
        self.model = options.get("--model") or "fake-instant"
        self.mode = options.get("--permission-mode") or "default"
        self.streams_input = options.get("--input-format") == "stream-json" or not (
            options.keys() & {"-p", "--print"}
        )
        self.can_ask = self.streams_input and options.get("--permission-prompt-tool") == "stdio"
        self.turns: queue.SimpleQueue[tuple[AgentRun, Json] | UserError | None] = queue.SimpleQueue()
        self.unfinished: list[AgentRun] = []
        self.replies: queue.SimpleQueue[Json] = queue.SimpleQueue()
        self.writing = threading.Lock()

    def serve(self) -> int:
        if self.streams_input:
            threading.Thread(target=self._read, daemon=True).start()
        else:
            self._receive({"type": "user"})
            self.turns.put(None)
        failed = False
        while turn := self.turns.get():
            if isinstance(turn, UserError):
                raise turn
            failed = self._play(*turn)
        return int(failed)

    def _read(self) -> None:
        problem = None
        try:
            # Not sys.stdin, whose lock the interpreter wants back when it exits.
            with open(0, "rb", closefd=False) as lines:
                while line := lines.readline(_LONGEST_LINE):
                    if len(line) == _LONGEST_LINE:
                        raise UserError("a line of input is longer than the limit of 32 MiB")
                    if line.strip():
                        self._receive(parse_json(line, "a line of input"))
        except UserError as error:
            problem = error
            self._interrupt()
        finally:
            self.can_ask = False
            self.replies.put({"closed": True})
            self.turns.put(problem)

    def _receive(self, line: Any) -> None:
        match line:
            case {"type": "user"}:
                run = AgentRun(self.scenario, "")
                self.unfinished.append(run)
                self.turns.put((run, line))
            case {"type": "control_response", "response": dict(response)}:
                self.replies.put(response)
            case {"type": "control_request", "request_id": request_id, "request": dict(request)}:
                self._control(request_id, request)
            case {"type": str(kind)} if kind not in ("control_request", "control_response"):
                pass
            case _:
                raise UserError(f"not a stream-json message: {json.dumps(line)[:200]}")

    def _control(self, request_id: str, request: Json) -> None:
        response: Json = {"subtype": "success", "request_id": request_id, "response": {}}
        match subtype := request.get("subtype"):
            case "initialize":
                response["response"] = {"commands": [], "output_style": "default"}
            case "set_permission_mode":
                self.mode = request.get("mode") or "default"
            case "set_model":
                self.model = request.get("model") or "fake-instant"
            case "mcp_status":
                response["response"] = {"mcpServers": []}
            case _ if subtype != "interrupt":
                problem = f"the mock agent does not support {subtype!r}"
                response = {"subtype": "error", "request_id": request_id, "error": problem}
        self._write({"type": "control_response", "response": response})
        if subtype == "interrupt":
            self._interrupt()

    def _interrupt(self) -> None:
        for run in self.unfinished[:1]:
            run.interrupt()
            self.replies.put({"interrupted": run})

    def _play(self, run: AgentRun, prompt: Json) -> bool:
        """Play one turn, and say whether it failed."""
        started, tokens = time.monotonic(), messages.count_tokens(prompt.get("message"))
        tools = sorted({call.tool for call in self.scenario.calls()})
        about = {"model": self.model, "permissionMode": self.mode, "tools": tools, "mcp_servers": []}
        self._emit("system", subtype="init", claude_code_version=VERSION, cwd=os.getcwd(), **about)
        call: Json = {}
        denials = []
        for event in run:
            if event.kind == "thinking":
                self._say(messages.thinking_block(event.text), tokens)
            elif event.kind == "result":
                self._say(messages.text_block(event.text), tokens)
            elif event.kind == "tool_result":
                denied = event.denial is not None
                block = {"tool_use_id": call["id"], "content": event.text, "is_error": denied}
                content = [{"type": "tool_result", **block}]
                self._emit("user", message={"role": "user", "content": content}, parent_tool_use_id=None)
                denials += [_about_call(call, "tool_input")] if denied else []
            elif event.tool:
                call = messages.tool_block(event.tool, event.input)
                self._say(call, tokens)
                self._decide(run, event, call)
        self.unfinished.remove(run)
        last = run.events[-1]
        failed = last.kind != "result"
        elapsed = round((time.monotonic() - started) * 1000)
        self._emit(
            "result",
            subtype="error_during_execution" if failed else "success",
            is_error=failed,
            result=last.text,
            errors=[last.text] if failed else [],
            duration_ms=elapsed,
            duration_api_ms=elapsed,
            num_turns=1 + sum(event.kind == "tool_result" for event in run.events),
            total_cost_usd=0,
            usage={"input_tokens": tokens, "output_tokens": messages.count_tokens(last.text)},
            permission_denials=denials,
            **({"terminal_reason": "aborted_streaming"} if last.kind == "interrupted" else {}),
        )
        return failed

    def _decide(self, run: AgentRun, event: AgentEvent, call: Json) -> None:
        """Ask the other side about a call, when the real program would."""
        if self._lists("--disallowedTools", event.tool):
            return event.deny(f"{event.tool} is not allowed.")
        allowed = self.mode == "bypassPermissions" or self._lists("--allowedTools", event.tool)
        if not self.can_ask or event.kind == "todos" or (event.kind == "tool_use" and allowed):
            return None
        request_id = str(uuid.uuid4())
        request = {"subtype": "can_use_tool", **_about_call(call, "input")}
        self._write({"type": "control_request", "request_id": request_id, "request": request})
        while (reply := self.replies.get()).get("request_id") != request_id:
            # With nobody left to ask, the turn goes on as if nobody had been there.
            if reply.get("closed") or reply.get("interrupted") is run:
                self._write({"type": "control_cancel_request", "request_id": request_id})
                return None
        match reply.get("response"):
            case {"behavior": "allow", "updatedInput": {"answers": dict(answers)}}:
                event.answer(answers)
            case {"behavior": "allow"}:
                pass
            case {"behavior": "deny", **denial}:
                event.deny(str(denial.get("message") or "Denied."))
                if denial.get("interrupt"):
                    run.interrupt()
            case _:
                event.deny(str(reply.get("error") or "The reply's behavior is neither allow nor deny."))
        return None

    def _lists(self, option: str, tool: str) -> bool:
        return tool in self.options.get(option, "").replace(",", " ").split()

    def _say(self, block: Json, input_tokens: int) -> None:
        message = messages.message(self.model, [block], input_tokens)
        if "--include-partial-messages" in self.options:
            for event in messages.stream(message):
                self._emit("stream_event", event=event, parent_tool_use_id=None)
        self._emit("assistant", message=message, parent_tool_use_id=None)

    def _emit(self, kind: str, **fields: Any) -> None:
        line = {"type": kind, **fields, "session_id": self.id, "uuid": str(uuid.uuid4())}
        wanted = self.options.get("--output-format", "stream-json")
        if wanted == "stream-json" or (wanted, kind) == ("json", "result"):
            self._write(line)
        elif kind == "result":
            print(fields["result"])

    def _write(self, line: Json) -> None:
        with self.writing:
            print(json.dumps(line), flush=True)


def _about_call(call: Json, input_key: str) -> Json:
    return {"tool_name": call["name"], "tool_use_id": call["id"], input_key: call["input"]}
