"""A fake of Anthropic's Messages API. The model's name sets the timing; a script or scenario, the content."""

from __future__ import annotations

import itertools
import json
import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from nox_layers.errors import UserError
from nox_layers.fakes import anthropic_requests as reading
from nox_layers.fakes import messages
from nox_layers.fakes.anthropic_requests import Model
from nox_layers.fakes.loopback import Exchange, LoopbackServer, Refusal, Request
from nox_layers.fakes.messages import Json
from nox_layers.fakes.scenario import PLAN_REJECTED, PLAN_TOOL, Scenario, ToolCall, check_seconds

REPLY = "Hello from the fake model."
_THOUGHT = "Thinking it over."
_ROUTES = ("/v1/messages", "/v1/messages/count_tokens")
_RETRIED = (409, 429, 500, 504, 529)


@dataclass(frozen=True)
class _Reply:
    text: str = ""
    thinking: str = ""
    calls: Sequence[ToolCall] = ()
    stop_reason: str | None = None
    delay: float = 0
    #: Any other status makes ``text`` an error's message.
    status: int = 200
    retry_after: float | None = None


@dataclass
class _Line:
    reply: _Reply
    when: str
    times: float


class FakeAnthropic(LoopbackServer):
    def __init__(self, port: int = 0, scenario: Scenario | None = None) -> None:
        #: Played whenever no scripted reply applies.
        self.scenario = self._first_scenario = scenario
        self._script: list[_Line] = []
        super().__init__(port)

    @property
    def env(self) -> dict[str, str]:
        """Variables that point the official clients here, and put a dummy in place of a real key."""
        variables = {"ANTHROPIC_BASE_URL": self.url, "ANTHROPIC_API_KEY": "fake-anthropic-key"}
        # Clients send even loopback requests to a proxy.
        if any(name in os.environ for name in ("http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY")):
            direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
            if direct != "*":
                variables["no_proxy"] = variables["NO_PROXY"] = ",".join(filter(None, [direct, "127.0.0.1"]))
        return variables

    def reply(
        self,
        text: str = "",
        *,
        thinking: str = "",
        tool_calls: Sequence[dict[str, Any]] = (),
        stop_reason: str | None = None,
        when: str = "",
        times: int | None = 1,
    ) -> None:
        """Script the next ``times`` answers (``None``: all) to a user message that contains ``when``."""
        if not isinstance(tool_calls, list | tuple):
            raise UserError(f"tool_calls must be a list, not {tool_calls!r}")
        calls = [ToolCall.parse(call) for call in tool_calls]
        self._add(_Reply(text, thinking, calls, stop_reason), when, times)

    def fail(
        self,
        status: int,
        message: str = "A scripted error.",
        *,
        retry_after: float | None = None,
        when: str = "",
        times: int | None = 1,
    ) -> None:
        """Script an error. ``retry_after`` is the seconds that the client is told to wait."""
        if type(status) is not int or not 400 <= status <= 599:
            raise UserError(f"{status!r} is not an error's status: the API's are {[*messages.ERROR_TYPES]}")
        check_seconds(retry_after or 0, "retry_after")
        self._add(_Reply(message, status=status, retry_after=retry_after), when, times)

    def reset(self) -> None:
        """Also forget the script, and any scenario that was set later."""
        self.scenario, self._script = self._first_scenario, []
        super().reset()

    def answer(self, request: Request, exchange: Exchange) -> None:
        if request.path not in _ROUTES:
            raise Refusal(404, f"{request.path[:200]} is not served. The routes are {' and '.join(_ROUTES)}.")
        if request.method != "POST":
            raise Refusal(405, f"{request.path} takes only POST")
        counting = request.path == _ROUTES[1]
        body = reading.parse_body(request.body, counting=counting)
        model = reading.parse_model(body["model"])
        tokens = messages.count_tokens([body.get(key) for key in ("system", "tools", "messages")])
        if counting:
            return _send_json(exchange, 200, {"input_tokens": tokens})
        if model.mode == "hang":
            exchange.hold(None)
        reply = self._choose(body, model)
        slow = model.mode == "delay" or (model.mode == "tool-then-delay" and reading.tool_results(body))
        if delay := reply.delay + (model.number if slow else 0):
            exchange.hold(delay)
        if reply.status != 200:
            return _send_error(exchange, reply)
        message = messages.message(body["model"], _content(reply, body, model), tokens, reply.stop_reason)
        return (_send_stream if body.get("stream") else _send_whole)(exchange, message, model)

    def refuse(self, refusal: Refusal, exchange: Exchange) -> None:
        _send_error(exchange, _Reply(refusal.text, status=refusal.status))

    def _add(self, reply: _Reply, when: str, times: int | None) -> None:
        for text in (reply.text, reply.thinking, reply.stop_reason or "", when):
            if not isinstance(text, str):
                raise UserError(f"a scripted reply takes a string, not {text!r}")
        if times is not None and (type(times) is not int or times < 1):
            raise UserError(f"times must be 1 or more, or None for every request, not {times!r}")
        with self._lock:
            self._script.append(_Line(reply, when, times or math.inf))

    def _choose(self, body: Json, model: Model) -> _Reply:
        if model.mode == "error":
            return _Reply(f"{body['model']} always fails.", status=int(model.number))
        said = reading.latest_text(body) if self._script else ""
        with self._lock:
            for index, line in enumerate(self._script):
                if line.when in said:
                    line.times -= 1
                    if not line.times:
                        del self._script[index]
                    return line.reply
        if self.scenario:
            return _next_step(self.scenario, reading.tool_results(body))
        if model.mode == "tool-then-delay" and not reading.tool_results(body):
            return _Reply(calls=[ToolCall(*reading.harmless_call(body))])
        return _Reply(REPLY)


def _next_step(scenario: Scenario, results: list[Json]) -> _Reply:
    """The request alone decides, so retries and side requests do not move the scenario on."""
    calls, done = scenario.calls(), len(results)
    if any(c.tool == PLAN_TOOL and result.get("is_error") for c, result in zip(calls, results, strict=False)):
        return _Reply(PLAN_REJECTED)
    reply = _Reply(thinking="" if done else scenario.thinking_text)
    if done < len(calls):
        return replace(reply, calls=[calls[done]])
    if scenario.fails:
        return _Reply(scenario.error, status=500, delay=scenario.complete_delay)
    return replace(reply, text=scenario.result, delay=scenario.complete_delay)


def _content(reply: _Reply, body: Json, model: Model) -> list[Json]:
    asked = (body.get("thinking") or {}).get("type") in ("enabled", "adaptive")
    thinking = reply.thinking or (_THOUGHT if asked or model.mode == "thinking" else "")
    return [
        *([messages.thinking_block(thinking)] if thinking else []),
        *([messages.text_block(reply.text)] if reply.text or not reply.calls else []),
        *(messages.tool_block(call.tool, call.input) for call in reply.calls),
    ]


def _send_whole(exchange: Exchange, message: Json, model: Model) -> None:
    # A client may retry a dead stream without streaming, so these fail both ways.
    if model.mode == "silent-after-delta":
        exchange.hold(None)
    if model.mode == "error-after-delta":
        return _send_error(exchange, _Reply("Overloaded", status=529))
    return _send_json(exchange, 200, message)


def _send_stream(exchange: Exchange, message: Json, model: Model) -> None:
    events: Iterable[Json] = messages.stream(message)
    if model.mode.endswith("-after-delta"):
        ending = [messages.error(529, "Overloaded")] if model.mode == "error-after-delta" else []
        events = [*itertools.islice(events, 3), *ending]
    text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    headers = {"content-type": "text/event-stream; charset=utf-8", "request-id": messages.new_id("req")}
    silent = model.mode == "silent-after-delta"
    exchange.send(200, headers | {"cache-control": "no-cache"}, text.encode(), complete=not silent)
    if silent:
        exchange.hold(None)


def _send_error(exchange: Exchange, reply: _Reply) -> None:
    retried = reply.status in _RETRIED or reply.status > 501
    headers = {"x-should-retry": str(retried).lower()}
    if retried:
        # The official clients take 0 to mean that they should back off for half a second.
        wait = max(reply.retry_after or 0, 0.001)
        headers |= {"retry-after": str(math.ceil(wait)), "retry-after-ms": str(round(wait * 1000))}
    _send_json(exchange, reply.status, messages.error(reply.status, reply.text), headers)


def _send_json(exchange: Exchange, status: int, body: Json, headers: dict[str, str] | None = None) -> None:
    usual = {
        "content-type": "application/json",
        "request-id": body.get("request_id") or messages.new_id("req"),
    }
    exchange.send(status, usual | (headers or {}), json.dumps(body).encode())
