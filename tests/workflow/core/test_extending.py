import shutil

import pytest

from harness import is_gone
from manual import examples

TEST = """
    import os, socket

    def test_it():
        with socket.create_connection(os.environ["REDIS_URL"].removeprefix("redis://").split(":")) as redis:
            redis.sendall(b"INFO\\r\\n")
            info = dict(line.split(":", 1) for line in redis.recv(99999).decode().splitlines() if ":" in line)
        assert info["maxmemory"] == str(8 * 2**20)
        open("pid", "w").write(info["process_id"])
"""


@pytest.mark.skipif(not shutil.which("redis-server"), reason="needs redis-server")
def test_the_manuals_redis_kind_works_from_outside_the_package(project):
    [noxfile], [config] = examples("docs/extending.md", "python"), examples("docs/extending.md", "toml")
    project.write({"noxfile.py": noxfile, "pyproject.toml": config, "tests/cache/test_a.py": TEST})
    run = project.nox("-s", "cache")
    assert run.code == 0, run
    assert is_gone(int((project.root / "pid").read_text()))

    assert "cache  gated   no redis-server" in project.nox("-s", "doctor", env={"PATH": ""}).stdout
    run = project.write({"pyproject.toml": config.replace("redis-memory", "redis-memry")}).nox("-l")
    assert "Did you mean 'redis-memory'?" in run.stderr
