import pytest

from harness import Project


@pytest.fixture
def project(tmp_path):
    """An empty project with the two-line noxfile."""
    return Project(tmp_path / "project")
