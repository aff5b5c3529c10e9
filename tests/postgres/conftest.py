import pytest

from nox_layers.services.postgres import programs


def pytest_runtest_setup():
    # The layer is then empty, which fails a strict run.
    if programs.find() is None:
        pytest.skip(f"no PostgreSQL: {programs.install_command()}")
