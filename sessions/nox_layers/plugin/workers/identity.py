"""The variables by which a project knows its xdist worker."""

import os

VARIABLES = ("PYTEST_XDIST_WORKER", "PYTEST_XDIST_WORKER_COUNT", "PYTEST_XDIST_TESTRUNUID")


def take(name: str, count: int, run: str) -> None:
    os.environ.update(zip(VARIABLES, (name, str(count), run), strict=True))


def drop() -> None:
    for variable in VARIABLES:
        os.environ.pop(variable, None)
