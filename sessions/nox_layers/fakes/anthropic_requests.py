"""Reads a request to the Messages API, and refuses one that is malformed."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from nox_layers.errors import UserError
from nox_layers.fakes.json_input import parse_json
from nox_layers.fakes.loopback import Refusal
from nox_layers.fakes.messages import ERROR_TYPES, Json
from nox_layers.fakes.scenario import LONGEST_DELAY

MODELS = (
    "fake-instant",
    "fake-delay-<SECONDS>",
    "fake-hang",
    "fake-tool-then-delay-<SECONDS>",
    "fake-silent-after-delta",
    "fake-error-after-delta",
    "fake-error-<STATUS>",
    "fake-thinking",
)
_NOUNS = {str: "string", int: "integer", bool: "boolean", list: "list", dict: "dictionary"}
_BLOCK_FIELDS: dict[str, dict[str, type]] = {
    "text": {"text": str},
    "tool_use": {"id": str, "name": str, "input": dict},
    "tool_result": {"tool_use_id": str},
}


class Model(NamedTuple):
    #: The name without "fake-" and without its number.
    mode: str
    number: float = 0


def parse_model(name: str) -> Model:
    # Apps have real names written into them, and agent programs make side requests with their own.
    if name.startswith("claude-"):
        return Model("instant")
    if name in MODELS and "<" not in name:
        return Model(name.removeprefix("fake-"))
    if found := re.fullmatch(r"fake-(delay|tool-then-delay|error)-([0-9]*\.?[0-9]+)", name):
        mode, number = found[1], float(found[2])
        if number in ERROR_TYPES if mode == "error" else number <= LONGEST_DELAY:
            return Model(mode, number)
    raise Refusal(
        404,
        f"model: {name[:200]!r} is not a fake model. Choose from: {', '.join(MODELS)}, or a name that starts "
        f"with claude-. SECONDS is at most {LONGEST_DELAY}; STATUS is one of {sorted(ERROR_TYPES)}.",
    )


def parse_body(raw: bytes, *, counting: bool) -> Json:
    try:
        body: Json = parse_json(raw, "the request body")
    except UserError as error:
        raise Refusal(400, str(error)) from None
    _check(body, "", {"model": str, "messages": list, **({} if counting else {"max_tokens": int})})
    optional = {"stream": bool, "tools": list, "thinking": dict}
    _check(body, "", {key: kind for key, kind in optional.items() if body.get(key) is not None})
    if not counting and body["max_tokens"] < 0:
        raise Refusal(400, "max_tokens: must not be negative")
    if not body["messages"]:
        raise Refusal(400, "messages: at least one message is required")
    for number, tool in enumerate(body.get("tools") or []):
        _check(tool, f"tools.{number}.", {})
    for number, message in enumerate(body["messages"]):
        _check_message(message, f"messages.{number}.")
    return body


def _check_message(message: Json, where: str) -> None:
    _check(message, where, {"role": str})
    if message["role"] not in ("user", "assistant", "system"):
        raise Refusal(400, f"{where}role: Input should be 'user', 'assistant' or 'system'")
    if not isinstance(message.get("content"), str):
        _check(message, where, {"content": list})
        for number, block in enumerate(message["content"]):
            _check(block, f"{where}content.{number}.", {"type": str})
            _check(block, f"{where}content.{number}.", _BLOCK_FIELDS.get(block["type"], {}))


def _check(value: object, where: str, fields: dict[str, type]) -> None:
    if not isinstance(value, dict):
        raise Refusal(400, f"{where[:-1] or 'the request body'}: Input should be a valid dictionary")
    for key, kind in fields.items():
        if key not in value:
            raise Refusal(400, f"{where}{key}: Field required")
        if type(value[key]) is not kind:
            raise Refusal(400, f"{where}{key}: Input should be a valid {_NOUNS[kind]}")


def tool_results(body: Json) -> list[Json]:
    """The results sent since the latest prompt, in order. They tell how far a scenario has come."""
    results: list[Json] = []
    for message in body["messages"]:
        if message["role"] == "user":
            blocks = [] if isinstance(message["content"], str) else message["content"]
            if found := [block for block in blocks if block["type"] == "tool_result"]:
                results += found
            else:
                results.clear()
    return results


def latest_text(body: Json) -> str:
    """The text of the user's latest message, with that of its tool results."""
    said = [message for message in body["messages"] if message["role"] == "user"]
    return _text(said[-1]["content"]) if said else ""


def _text(content: object) -> str:
    if isinstance(content, list):
        return "\n".join(_text(b.get("text", b.get("content"))) for b in content if isinstance(b, dict))
    return content if isinstance(content, str) else ""


def harmless_call(body: Json) -> tuple[str, Json]:
    """A call to one of the request's tools. A real agent program will run it."""
    tools = {tool["name"]: tool for tool in body.get("tools") or [] if isinstance(tool.get("name"), str)}
    if "Bash" in tools:
        return "Bash", {"command": "true"}
    name = next(iter(tools), "fake_tool")
    example = _example(tools.get(name, {}).get("input_schema"))
    return name, example if isinstance(example, dict) else {}


def _example(schema: object) -> Any:
    match schema:
        case {"enum": [first, *_]}:
            return first
        case {"properties": dict(properties), "required": list(required)}:
            return {key: _example(value) for key, value in properties.items() if key in required}
        case {"type": str(kind)}:
            return {"integer": 1, "number": 1, "boolean": False, "array": [], "object": {}}.get(kind, "fake")
    return "fake"
