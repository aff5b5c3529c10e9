"""An agent that recommends teas. Anything with the same ``run`` can stand in, as ``app.state.agent``."""

import json
import os
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Protocol

from sqlalchemy.orm import Session, sessionmaker

from shop import catalogue

MOST_TURNS = 4
SYSTEM = (
    "You help the customers of a tea shop. Search the catalogue, then recommend one tea by name, briefly."
)
SEARCH = {
    "name": "search_catalogue",
    "description": "Lists the teas whose name or notes contain a word. With no word, lists them all.",
    "input_schema": {"type": "object", "properties": {"word": {"type": "string"}}},
}


class Event(NamedTuple):
    #: tool_use, and last result or error. Other kinds are ignored.
    kind: str
    text: str = ""
    tool: str = ""


class Agent(Protocol):
    def run(self, prompt: str) -> Iterable[Event]: ...


class Unavailable(Exception):
    pass


def ask(agent: Agent, question: str) -> dict[str, Any]:
    tools = []
    for event in agent.run(question):
        if event.kind == "tool_use":
            tools.append(event.tool)
        elif event.kind == "result":
            return {"answer": event.text, "tools": tools}
        elif event.kind == "error":
            raise Unavailable(event.text)
    raise Unavailable("The assistant gave no answer.")


class ClaudeAgent:
    """The client reads ANTHROPIC_API_KEY and ANTHROPIC_BASE_URL."""

    def __init__(self, sessions: sessionmaker[Session]) -> None:
        self._sessions = sessions

    def run(self, prompt: str) -> Iterator[Event]:
        if not os.environ.get("ANTHROPIC_API_KEY"):
            yield Event("error", "The assistant is off: ANTHROPIC_API_KEY is not set.")
            return
        import anthropic  # Slow to import, and most visits never ask.

        timeout = float(os.environ.get("SHOP_ASSISTANT_TIMEOUT", "30"))
        try:
            with anthropic.Anthropic(timeout=timeout, max_retries=1) as client:
                yield from self._converse(client, [{"role": "user", "content": prompt}])
        except anthropic.APIError:
            yield Event("error", "The assistant is busy. Please try again later.")

    def _converse(self, client: Any, messages: list[dict[str, Any]]) -> Iterator[Event]:
        model = os.environ.get("SHOP_MODEL", "claude-haiku-5-5")
        for _ in range(MOST_TURNS):
            reply = client.messages.create(
                model=model, max_tokens=400, system=SYSTEM, tools=[SEARCH], messages=messages
            )
            calls = [block for block in reply.content if block.type == "tool_use"]
            if not calls:
                yield Event("result", "".join(block.text for block in reply.content if block.type == "text"))
                return
            yield from (Event("tool_use", tool=call.name) for call in calls)
            results = [
                {"type": "tool_result", "tool_use_id": call.id, "content": self._search(call.input)}
                for call in calls
            ]
            messages += [
                {"role": "assistant", "content": reply.content},
                {"role": "user", "content": results},
            ]

    def _search(self, arguments: dict[str, Any]) -> str:
        with self._sessions() as session:
            found = catalogue.search(session, str(arguments.get("word", "")))
            return json.dumps([catalogue.describe(product) for product in found])
