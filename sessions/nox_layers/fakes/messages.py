"""The Messages API's wire format, which the server and the mock program both speak."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]

ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    409: "conflict_error",
    413: "request_too_large",
    429: "rate_limit_error",
    500: "api_error",
    504: "timeout_error",
    529: "overloaded_error",
}
_MOST_DELTAS = 32


def new_id(prefix: str) -> str:
    return f"{prefix}_{os.urandom(12).hex()}"


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def thinking_block(text: str) -> Json:
    return {"type": "thinking", "thinking": text, "signature": "ZmFrZQ=="}


def tool_block(name: str, tool_input: Json) -> Json:
    return {"type": "tool_use", "id": new_id("toolu"), "name": name, "input": tool_input}


def count_tokens(value: object) -> int:
    """A stable stand-in for a tokenizer: a token for every four characters."""
    return len(json.dumps(value, ensure_ascii=False)) // 4 + 1


def message(model: str, content: list[Json], input_tokens: int, stop_reason: str | None = None) -> Json:
    calls_a_tool = any(block["type"] == "tool_use" for block in content)
    return {
        "id": new_id("msg"),
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": content,
        "stop_reason": stop_reason or ("tool_use" if calls_a_tool else "end_turn"),
        "stop_sequence": None,
        "usage": {"input_tokens": input_tokens, "output_tokens": count_tokens(content)},
    }


def error(status: int, text: str) -> Json:
    kind = ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
    return {"type": "error", "error": {"type": kind, "message": text}, "request_id": new_id("req")}


def stream(whole: Json) -> Iterator[Json]:
    """The events that add up to a message."""
    usage = whole["usage"]
    opening = {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    yield {"type": "message_start", "message": whole | opening}
    for index, block in enumerate(whole["content"]):
        empty, deltas = _split(block)
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": usage["output_tokens"]}}
    yield {"type": "message_stop"}


def _split(block: Json) -> tuple[Json, list[Json]]:
    """A block's fields as they start, and the deltas that fill them."""
    if block["type"] == "tool_use":
        return {"input": {}}, _deltas("input_json_delta", "partial_json", json.dumps(block["input"]))
    if block["type"] == "thinking":
        signature = {"type": "signature_delta", "signature": block["signature"]}
        deltas = _deltas("thinking_delta", "thinking", block["thinking"])
        return {"thinking": "", "signature": ""}, [*deltas, signature]
    return {"text": ""}, _deltas("text_delta", "text", block["text"])


def _deltas(kind: str, key: str, text: str) -> list[Json]:
    # Clients parse all that they have after each delta, so a long text gets longer deltas, not more.
    size = max(12, len(text) // _MOST_DELTAS + 1)
    return [{"type": kind, key: text[start : start + size]} for start in range(0, len(text) or 1, size)]
