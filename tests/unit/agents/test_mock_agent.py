"""The mock program, as claude-agent-sdk sees it."""

import asyncio
import json
import os
import subprocess
from unittest import mock

import claude_agent_sdk as sdk
import pytest

from nox_layers.testing import Scenario

FULL = {
    "thinking_text": "Let me think about this for a while.",
    "tool_calls": [{"tool": "Read", "input": {"path": "a"}, "output": "the text"}],
    "questions": ["Which shop?"],
    "plan": "## My plan",
    "todos": ["one"],
    "result": "Finished ☃",
}


@pytest.fixture
def talk(mock_agent, tmp_path):
    """Runs ``conversation(options)``. The SDK passes on our whole environment, so that is emptied."""

    def talk(conversation, scenario, **settings):
        env = {"HOME": str(tmp_path), "MOCK_CLI_SCENARIO": Scenario(**scenario).to_json()}
        options = sdk.ClaudeAgentOptions(cli_path=mock_agent, env=env, cwd=tmp_path, **settings)
        with mock.patch.dict(os.environ, {"HOME": str(tmp_path)}, clear=True):
            return asyncio.run(asyncio.wait_for(conversation(options), 120))

    return talk


async def one_shot(options):
    return [message async for message in sdk.query(prompt="go", options=options)]


async def one_turn(options):
    async with sdk.ClaudeSDKClient(options) as client:
        await client.query("go")
        return [message async for message in client.receive_response()]


def blocks(messages, kind):
    return [
        block for message in messages for block in getattr(message, "content", []) if isinstance(block, kind)
    ]


def test_a_one_shot_query_plays_the_whole_scenario(talk, caplog):
    messages = talk(one_shot, FULL, include_partial_messages=True, extra_args={"unheard-of": "-x"})
    deltas = [m.event["delta"] for m in messages if isinstance(m, sdk.StreamEvent) and "delta" in m.event]
    thoughts = [delta["thinking"] for delta in deltas if "thinking" in delta]
    assert len(thoughts) > 1
    assert "".join(thoughts) == blocks(messages, sdk.ThinkingBlock)[0].thinking == FULL["thinking_text"]
    calls, results = blocks(messages, sdk.ToolUseBlock), blocks(messages, sdk.ToolResultBlock)
    assert [call.name for call in calls] == ["Read", "AskUserQuestion", "ExitPlanMode", "TodoWrite"]
    assert [result.tool_use_id for result in results] == [call.id for call in calls]
    assert results[0].content == "the text"
    assert (messages[-1].result, messages[-1].is_error) == ("Finished ☃", False)
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


def test_questions_and_approvals_over_two_turns(talk):
    asked = []

    async def decide(tool, given, context):
        asked.append(tool)
        if tool == "AskUserQuestion":
            return sdk.PermissionResultAllow(updated_input=given | {"answers": {"Which shop?": "Mine"}})
        if tool == "ExitPlanMode" and asked.count(tool) == 1:
            assert given == {"plan": "## My plan"}
            return sdk.PermissionResultDeny(message="Think again")
        return sdk.PermissionResultAllow()

    async def two_turns(options):
        async with sdk.ClaudeSDKClient(options) as client:
            await client.query("go")
            first = [message async for message in client.receive_response()]
            await client.set_model("other")
            await client.set_permission_mode("bypassPermissions")
            await client.query("again")
            return first, [message async for message in client.receive_response()]

    first, second = talk(two_turns, FULL, can_use_tool=decide)
    assert asked == ["Read", "AskUserQuestion", "ExitPlanMode", "AskUserQuestion", "ExitPlanMode"]
    _, answer, denial = blocks(first, sdk.ToolResultBlock)
    assert ("Mine" in answer.content, denial.content, denial.is_error) == (True, "Think again", True)
    assert "not approved" in first[-1].result
    assert first[-1].permission_denials[0]["tool_name"] == "ExitPlanMode"
    assert (second[-1].result, second[1].model) == ("Finished ☃", "other")
    assert first[-1].session_id == second[-1].session_id


@pytest.mark.parametrize("waiting_for", ["the delay", "an approval"])
def test_an_interrupt_ends_the_turn(talk, waiting_for):
    async def interrupt(options):
        asked = asyncio.Event()

        async def never_decide(*_):
            asked.set()
            await asyncio.Event().wait()

        options.can_use_tool = never_decide if waiting_for == "an approval" else None
        async with sdk.ClaudeSDKClient(options) as client:
            await client.query("go")
            async for message in client.receive_response():
                if options.can_use_tool and blocks([message], sdk.ToolUseBlock):
                    await asked.wait()
                    await client.interrupt()
                elif blocks([message], sdk.ToolResultBlock):
                    await client.interrupt()
            return message

    result = talk(interrupt, {"complete_delay": 9999})
    assert (result.is_error, result.result) == (True, "The turn was interrupted.")


def test_failures(talk):
    planning = talk(one_turn, FULL | {"fail_at_phase": "plan", "error": "boom"}, disallowed_tools=["Read"])
    assert [call.name for call in blocks(planning, sdk.ToolUseBlock)] == ["Read", "AskUserQuestion"]
    assert blocks(planning, sdk.ToolResultBlock)[0].is_error
    assert (planning[-1].is_error, planning[-1].errors) == (True, ["boom"])
    with pytest.raises(sdk.ClaudeSDKError, match="boom"):
        talk(one_shot, {"should_fail": True, "error": "boom"})


def run(program, *args, scenario="", lines=""):
    env = {"MOCK_CLI_SCENARIO": scenario}
    return subprocess.run([program, *args], env=env, input=lines, capture_output=True, text=True, timeout=120)


def test_without_the_sdk(mock_agent):
    assert run(mock_agent, "-v").stdout.startswith("2.")
    assert run(mock_agent, "-p", "go", "--output-format", "text").stdout == "Done.\n"
    assert json.loads(run(mock_agent, "-p", "go", "--output-format=json").stdout)["result"] == "Done."
    closed = run(mock_agent, "--permission-prompt-tool=stdio", lines='\r\n{"type": "user"}\r\n')
    assert json.loads(closed.stdout.splitlines()[-1])["result"] == "Done."


@pytest.mark.parametrize(
    ("scenario", "lines", "cause"),
    [
        ('{"skip-plan": true}', "", "Did you mean 'skip_plan'? The fields are: plan, result"),
        ("{plan}", "", "MOCK_CLI_SCENARIO is not valid JSON"),
        ("[]", "", "must be a JSON object"),
        ("", "hello\n", "a line of input is not valid JSON"),
        ("", '{"type": "control_request"}\n', "not a stream-json message"),
    ],
)
def test_bad_input(mock_agent, scenario, lines, cause):
    done = run(mock_agent, scenario=scenario, lines=lines)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert cause in done.stderr
