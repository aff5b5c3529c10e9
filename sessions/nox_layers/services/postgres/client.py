"""What nox and the workers say to the broker: a JSON request, then a JSON answer."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Client
from typing import Any

from nox_layers.errors import UserError

#: In bytes, on the strictest system.
LONGEST_SOCKET = 103

#: Takes backends' process ids with the SQL to run in each, and returns the ids of those that it served.
Tidy = Callable[[dict[str, str]], list[str]]
#: In place of SQL: the session is idle, and has run something since the worker's own last statement.
SETTLE = ""
#: Starts such a statement of the worker's.
MARK = "/* nox-layers */"


@dataclass(frozen=True)
class Spec:
    """Everything that a broker is told at its start."""

    #: Where it listens.
    socket: str
    logs: str
    #: The folder of PostgreSQL's programs, if they are installed.
    programs: str | None
    #: A server that is not ours. Without one, the broker starts its own.
    dsn: str | None
    user: str
    password: str | None
    database: str
    encoding: str
    locale: str | None
    settings: dict[str, str]
    migrate: list[str] | None
    schema: str | None
    timeout: float
    cwd: str
    #: For ``migrate``; the variables named in ``unfilled`` still hold our placeholders.
    env: dict[str, str]
    unfilled: list[str]
    #: Each variable that gets the URL, with its scheme.
    schemes: dict[str, str]


class Line:
    """One connection to the broker. A database leased over it is removed when it closes."""

    def __init__(self, socket: str) -> None:
        self._connection = Client(socket)
        self._unanswered = False

    def ask(self, request: str, tidy: Tidy = lambda work: [], **arguments: Any) -> Any:
        try:
            if self._unanswered:  # A test's time limit, or Ctrl-C, broke into the last request.
                self._await_answer(tidy)
            self._send([request, arguments])
            kind, value = self._await_answer(tidy)
        except (EOFError, OSError):
            raise UserError("the process that serves PostgreSQL has ended: see postgres-broker.log") from None
        if kind == "error":
            raise UserError(value)
        return value

    def _await_answer(self, tidy: Tidy) -> tuple[str, Any]:
        self._unanswered = True
        while True:
            kind, value = json.loads(self._connection.recv_bytes())
            if kind != "tidy":
                self._unanswered = False
                return kind, value
            served = []
            try:
                served = tidy(value)
            finally:
                self._send(served)

    def _send(self, message: object) -> None:
        self._connection.send_bytes(json.dumps(message).encode())

    def close(self) -> None:
        self._connection.close()
