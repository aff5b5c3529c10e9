"""The assistant with a fake in the process, and then with a fake at the protocol. tests/live has the rest."""

import pytest
from nox_layers.testing import FakeAgent, Scenario, forbid

SMOKY = Scenario(
    tool_calls=[{"tool": "search_catalogue", "input": {"word": "smok"}}],
    skip_plan=True,
    result="Try the Lapsang.",
)


@pytest.fixture
def ask(stocked, authenticated_client):
    return lambda question: authenticated_client.post("/api/assistant", json={"question": question})


def test_the_agents_answer_reaches_the_customer(app, ask, contract):
    app.state.agent = agent = FakeAgent(SMOKY)
    response = ask("Anything smoky?")
    assert response.json() == {"answer": "Try the Lapsang.", "tools": ["search_catalogue"]}
    assert agent.prompts == ["Anything smoky?"]
    contract("assistant", response)


def test_a_failed_agent_is_a_503(app, ask):
    app.state.agent = FakeAgent(should_fail=True, error="Out of ideas.")
    response = ask("Anything smoky?")
    assert (response.status_code, response.json()["detail"]) == (503, "Out of ideas.")


def test_the_model_is_sent_what_the_search_found(ask, fake_anthropic):
    fake_anthropic.scenario = SMOKY
    assert ask("Anything smoky?").json()["answer"] == "Try the Lapsang."
    [result] = fake_anthropic.requests[-1].json["messages"][-1]["content"]
    assert "Lapsang" in result["content"]


def test_an_overloaded_provider_is_tried_again(ask, fake_anthropic):
    fake_anthropic.fail(529)
    fake_anthropic.reply("Try the Sencha.")
    assert ask("Anything green?").json()["answer"] == "Try the Sencha."


def test_a_dead_provider_is_given_up_on(ask, fake_anthropic, monkeypatch):
    monkeypatch.setenv("SHOP_MODEL", "fake-hang")
    monkeypatch.setenv("SHOP_ASSISTANT_TIMEOUT", "0.1")
    assert "try again later" in ask("Anything green?").json()["detail"]


def test_only_the_assistant_calls_the_provider():
    forbid("src", imports="anthropic", allow="src/shop/assistant.py")
