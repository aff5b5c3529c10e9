"""One id on every log line of a task, so that one search finds them."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import logging
import os
from collections.abc import Iterator
from typing import Any

HEADER = "X-Task-Id"

log = logging.getLogger("nox_layers")
# So that pytest shows the helpers' lines for a failed test with no option set.
log.setLevel(logging.INFO)

current_task: contextvars.ContextVar[str | None] = contextvars.ContextVar("task", default=None)


@contextlib.contextmanager
def tag_logs(task_id: object = None) -> Iterator[str]:
    """Start each log message in this block with ``[task_id]``. Gives the id, a new one if none is passed."""
    _tag_records()
    tag = os.urandom(4).hex() if task_id is None else " ".join(str(task_id).split())
    token = current_task.set(tag)
    try:
        yield tag
    finally:
        current_task.reset(token)


@functools.cache
def _tag_records() -> None:
    make_plain = logging.getLogRecordFactory()

    def make(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make_plain(*args, **kwargs)
        if (tag := current_task.get()) and isinstance(record.msg, str):
            record.msg = f"[{tag.replace('%', '%%') if record.args else tag}] {record.msg}"
        return record

    logging.setLogRecordFactory(make)
