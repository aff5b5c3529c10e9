"""An agent that plays a scenario inside the test's process."""

from __future__ import annotations

import json
import threading
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from nox_layers.errors import UserError
from nox_layers.fakes.scenario import PLAN_REJECTED, PLAN_TOOL, QUESTION_TOOL, TODO_TOOL, Scenario

_KINDS = {PLAN_TOOL: "plan", QUESTION_TOOL: "question", TODO_TOOL: "todos"}


@dataclass
class AgentEvent:
    """One thing that the agent did. A call goes ahead unless it is denied before the next event is read."""

    #: thinking, tool_use, question, plan, todos, tool_result; and last result, error or interrupted.
    kind: str
    text: str = ""
    tool: str = ""
    input: dict[str, Any] = field(default_factory=dict)
    denial: str | None = None
    answers: dict[str, str] | None = None

    def deny(self, reason: str = "Denied.") -> None:
        self.denial = reason

    def answer(self, answers: Mapping[str, str]) -> None:
        """Give the answer to each question, by the question's text."""
        self.answers = dict(answers)


class AgentRun:
    """One turn. Read its events with ``for`` or ``async for``."""

    def __init__(self, scenario: Scenario, prompt: str) -> None:
        self.prompt = prompt
        #: Those read so far.
        self.events: list[AgentEvent] = []
        self._interrupted = threading.Event()
        self._wake: Callable[[], object] | None = None
        self._steps = self._record(_play(scenario))

    def interrupt(self) -> None:
        """End the turn at once. Any thread or task may call this."""
        self._interrupted.set()
        if wake := self._wake:
            wake()

    def __iter__(self) -> Iterator[AgentEvent]:
        for step in self._steps:
            if isinstance(step, AgentEvent):
                yield step
            else:
                self._interrupted.wait(step)

    async def __aiter__(self) -> AsyncIterator[AgentEvent]:
        import asyncio

        for step in self._steps:
            # Other tasks get a turn between events, as they would with a real agent.
            await asyncio.sleep(0)
            if isinstance(step, AgentEvent):
                yield step
            else:
                await self._pause(step)

    async def _pause(self, seconds: float) -> None:
        import asyncio

        loop, over = asyncio.get_running_loop(), asyncio.Event()
        timer = loop.call_later(seconds, over.set)
        self._wake = lambda: loop.call_soon_threadsafe(over.set)
        try:
            if not self._interrupted.is_set():
                await over.wait()
        finally:
            self._wake = None
            timer.cancel()

    def _record(self, steps: Iterator[AgentEvent | float]) -> Iterator[AgentEvent | float]:
        for step in steps:
            if interrupted := self._interrupted.is_set():
                step = AgentEvent("interrupted", "The turn was interrupted.")
            if isinstance(step, AgentEvent):
                self.events.append(step)
            yield step
            if interrupted:
                return


class FakeAgent:
    """Takes a ``Scenario``, or a scenario's fields."""

    def __init__(self, scenario: Scenario | None = None, **fields: Any) -> None:
        if scenario and fields:
            raise UserError("give FakeAgent a scenario or a scenario's fields, not both")
        self.scenario = scenario or Scenario(**fields)
        self.runs: list[AgentRun] = []

    @property
    def prompts(self) -> list[str]:
        return [run.prompt for run in self.runs]

    def run(self, prompt: str = "") -> AgentRun:
        run = AgentRun(self.scenario, prompt)
        self.runs.append(run)
        return run


def _play(scenario: Scenario) -> Iterator[AgentEvent | float]:
    """The events of a turn, and the seconds to wait between them."""
    if scenario.thinking_text:
        yield AgentEvent("thinking", scenario.thinking_text)
    for call in scenario.calls():
        kind = _KINDS.get(call.tool, "tool_use")
        # A copy, so that code which edits an event cannot change the next run.
        event = AgentEvent(kind, tool=call.tool, input=json.loads(json.dumps(call.input)))
        event.text = event.input.get("plan", "") if kind == "plan" else ""
        yield event
        output = call.output if event.answers is None else json.dumps(event.answers, ensure_ascii=False)
        yield AgentEvent("tool_result", event.denial or output, call.tool, denial=event.denial)
        if kind == "plan" and event.denial is not None:
            yield AgentEvent("result", PLAN_REJECTED)
            return
    if scenario.complete_delay:
        yield scenario.complete_delay
    yield AgentEvent("error", scenario.error) if scenario.fails else AgentEvent("result", scenario.result)
