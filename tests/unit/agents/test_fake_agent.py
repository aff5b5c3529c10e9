import asyncio
import threading
import time

import pytest

from nox_layers.errors import UserError
from nox_layers.testing import FakeAgent, Scenario

FULL = {"thinking_text": "hm", "tool_calls": [{"tool": "Read"}], "questions": ["Why?"], "todos": ["a"]}


def kinds(run):
    return [event.kind for event in run if event.kind != "tool_result"]


@pytest.mark.parametrize(
    ("fields", "ending"),
    [
        ({}, ["plan", "todos", "result"]),
        ({"skip_plan": True}, ["todos", "result"]),
        ({"should_fail": True}, ["plan", "todos", "error"]),
        ({"fail_at_phase": "execute"}, ["plan", "todos", "error"]),
        ({"fail_at_phase": "plan", "should_fail": True}, ["error"]),
    ],
)
def test_the_order_of_events(fields, ending):
    async def read(run):
        return [event async for event in run]

    agent = FakeAgent(**FULL, **fields)
    assert kinds(agent.run("one")) == ["thinking", "tool_use", "question", *ending]
    assert asyncio.run(read(agent.run("two"))) == agent.runs[0].events
    assert agent.prompts == ["one", "two"]


def test_answers_and_a_rejected_plan():
    run = FakeAgent(**FULL, plan="Mine").run()
    for event in run:
        if event.kind == "question":
            event.answer({"Why?": "Because"})
        elif event.kind == "plan":
            event.deny(f"Not {event.text}")
    results = [event.text for event in run.events if event.kind == "tool_result"]
    assert results == ["ok", '{"Why?": "Because"}', "Not Mine"]
    assert "not approved" in run.events[-1].text


def test_the_delay_is_real_and_an_interrupt_ends_it():
    started = time.monotonic()
    assert kinds(FakeAgent(complete_delay=0.1).run()) == ["plan", "result"]
    assert time.monotonic() - started >= 0.1

    async def read(run):
        asyncio.get_running_loop().call_later(0.05, run.interrupt)
        return [event.kind async for event in run]

    agent = FakeAgent(complete_delay=9999, skip_plan=True)
    assert asyncio.run(read(agent.run())) == ["interrupted"]
    threading.Timer(0.05, (run := agent.run()).interrupt).start()
    assert kinds(run) == ["interrupted"]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"zzz": 1}, "'zzz' is not a field of a scenario. Choose from: complete_delay"),
        ({"skip_plan": "false"}, "skip_plan must be true or false"),
        ({"todos": "one"}, "todos must be a list"),
        ({"todos": [3]}, "3 must be a string"),
        ({"complete_delay": float("nan")}, "number of seconds"),
        ({"fail_at_phase": "later"}, "'plan' or 'execute'"),
        ({"tool_calls": ["Read"]}, "is not a tool call"),
        ({"tool_calls": [{"tool": "a", "input": {"b": {1}}}]}, "only JSON values"),
    ],
)
def test_a_bad_scenario_is_named(fields, cause):
    with pytest.raises(UserError, match=cause):
        Scenario(**fields)
