"""What a fake agent does. One scenario drives the in-process agent, the mock program and the server."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any

from nox_layers.errors import UserError, nearest
from nox_layers.fakes.json_input import parse_json

VARIABLE = "MOCK_CLI_SCENARIO"
PLAN_TOOL, QUESTION_TOOL, TODO_TOOL = "ExitPlanMode", "AskUserQuestion", "TodoWrite"
PLAN_REJECTED = "Stopped: the plan was not approved."
LONGEST_DELAY = 86400

_PHASES = ("plan", "execute")
_TEXT, _FLAG, _LIST = (str, "a string"), (bool, "true or false"), ((list, tuple), "a list")
_TYPES: dict[str, tuple[Any, str]] = {
    **dict.fromkeys(("plan", "result", "thinking_text", "error"), _TEXT),
    **dict.fromkeys(("should_fail", "skip_plan"), _FLAG),
    **dict.fromkeys(("todos", "tool_calls", "questions"), _LIST),
}


@dataclass(frozen=True)
class ToolCall:
    tool: str
    input: dict[str, Any]
    output: str = "ok"

    @classmethod
    def parse(cls, call: object) -> ToolCall:
        if isinstance(call, Mapping):
            refuse_unknown(call, ("tool", "input", "output"), "tool call")
            parsed = cls(**{"tool": "", "input": {}, **call})
            texts = isinstance(parsed.tool, str) and isinstance(parsed.output, str)
            if parsed.tool and texts and isinstance(parsed.input, dict):
                return parsed
        raise UserError(f'{call!r} is not a tool call: write {{"tool": "Read", "input": {{"path": "a"}}}}')


@dataclass(frozen=True, init=False)
class Scenario:
    """The agent thinks, calls tools, asks, proposes its plan, writes its todos, waits, and ends."""

    plan: str = "## Plan\n\n1. Do the task."
    result: str = "Done."
    todos: Sequence[str | dict[str, Any]] = ()
    should_fail: bool = False
    #: "plan" or "execute". Setting it implies ``should_fail``, which alone means "execute".
    fail_at_phase: str | None = None
    complete_delay: float = 0
    tool_calls: Sequence[dict[str, Any]] = ()
    thinking_text: str = ""
    skip_plan: bool = False
    questions: Sequence[str | dict[str, Any]] = ()
    error: str = "The agent failed, as its scenario says."

    def __init__(self, **values: Any) -> None:
        refuse_unknown(values, [field.name for field in fields(self)], "scenario")
        vars(self).update({name: value for name, value in values.items() if value is not None})
        for name, (kind, described) in _TYPES.items():
            if not isinstance(getattr(self, name), kind):
                raise UserError(f"the scenario's {name} must be {described}, not {getattr(self, name)!r}")
        if self.fail_at_phase not in (None, *_PHASES):
            raise UserError(f"fail_at_phase must be 'plan' or 'execute', not {self.fail_at_phase!r}")
        check_seconds(self.complete_delay, "complete_delay")
        try:
            json.dumps([call.input for call in self._every_call()])
        except (TypeError, ValueError) as error:
            raise UserError(f"a scenario may hold only JSON values: {error}") from None

    @classmethod
    def from_json(cls, text: str | bytes, source: str = "the scenario") -> Scenario:
        return cls.from_values(parse_json(text, source), source)

    @classmethod
    def from_values(cls, values: object, source: str) -> Scenario:
        if not isinstance(values, dict):
            raise UserError(f'{source} must be a JSON object, such as {{"result": "Done."}}')
        return cls(**values)

    def to_json(self) -> str:
        """The value for ``MOCK_CLI_SCENARIO``."""
        return json.dumps(asdict(self))

    @property
    def fails(self) -> bool:
        return self.should_fail or self.fail_at_phase is not None

    def calls(self) -> list[ToolCall]:
        """The calls that it makes before it ends or fails. Questions, the plan and todos are calls too."""
        calls = self._every_call()
        return calls[: len(self.tool_calls) + bool(self.questions)] if self.fail_at_phase == "plan" else calls

    def _every_call(self) -> list[ToolCall]:
        calls = [ToolCall.parse(call) for call in self.tool_calls]
        if self.questions:
            options = [{"label": label, "description": label} for label in ("Yes", "No")]
            usual = {"header": "Question", "options": options, "multiSelect": False}
            questions = [usual | _entry(question, "question") for question in self.questions]
            calls.append(ToolCall(QUESTION_TOOL, {"questions": questions}, "No answer was given."))
        if not self.skip_plan:
            calls.append(ToolCall(PLAN_TOOL, {"plan": self.plan}, "The plan was approved."))
        if self.todos:
            entries = [_entry(todo, "content") for todo in self.todos]
            todos = [{"status": "pending", "activeForm": entry["content"]} | entry for entry in entries]
            calls.append(ToolCall(TODO_TOOL, {"todos": todos}))
        return calls


def _entry(value: object, key: str) -> dict[str, Any]:
    entry = {key: value} if isinstance(value, str) else value
    if not isinstance(entry, dict) or not isinstance(entry.get(key), str):
        raise UserError(f"in the scenario, {value!r} must be a string, or an object with {key!r}")
    return entry


def refuse_unknown(given: Mapping[str, Any], valid: Sequence[str], what: str) -> None:
    for name in given:
        if name not in valid:
            guess = nearest(name, valid)
            rest = "" if guess.startswith("Choose") else f" The fields are: {', '.join(valid)}."
            raise UserError(f"{name!r} is not a field of a {what}. {guess}{rest}")


def check_seconds(value: object, name: str) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= LONGEST_DELAY:
        raise UserError(f"{name} must be a number of seconds from 0 to {LONGEST_DELAY}, not {value!r}")
