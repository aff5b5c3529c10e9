import pytest

from nox_layers.errors import UserError
from nox_layers.testing import forbid


@pytest.fixture(autouse=True)
def source(project, monkeypatch):
    monkeypatch.chdir(project.root)
    project.write(
        {
            "src/app/__init__.py": "",
            "src/app/db.py": """\
                class Repo:
                    async def save(self):
                        await self.conn.commit()

                    def sneak(self, conn):
                        conn.commit()
                """,
            "src/app/clean.py": b'\xef\xbb\xbf# conn.commit()\r\nx = "import requests; \\d"\r\n'
            b"model.eval(myconn.commit())\r\n",
            "src/app/web/__init__.py": "",
            "src/app/web/[é] views.py": """\
                import importlib, subprocess as sp
                from os import system as run_it
                from requests.auth import AuthBase
                from .. import db
                sp.run(); run_it(); connect().commit()
                importlib.import_module("requests")
                """,
            "src/env/pyvenv.cfg": "",
            "src/env/lib/other.py": "conn.commit()",
        }
    )


def problems(**rules):
    with pytest.raises(AssertionError) as caught:
        forbid("src", **rules)
    return [line.strip().rpartition(".py")[2] for line in str(caught.value).splitlines()[1:]]


def test_calls_and_imports_are_found_by_syntax():
    assert problems(calls=["conn.commit()", "eval"]) == [
        ":3: self.conn.commit() in Repo.save",
        ":6: conn.commit() in Repo.sneak",
    ]
    assert problems(calls=["subprocess.*", "os.system"]) == [":5: sp.run()", ":5: run_it()"]
    assert ":5: (...).commit()" in problems(calls="*.commit")
    assert problems(imports="requests") == [":3: import requests.auth.AuthBase", ":6: import requests"]
    assert problems(imports="app.db") == [":4: import app.db"]


def test_the_allowlist():
    for entry in ("src/app/db.py", "app\\db.py::Repo", "src/app/", "**/db.py", "./src/app/db.py"):
        forbid("src", calls="conn.commit", allow=[entry])
    forbid("src", imports="requests", allow="src/app/web/[é] views.py")
    assert problems(calls="conn.commit", allow="app/db.py::Repo.save") == [":6: conn.commit() in Repo.sneak"]
    stale = problems(calls="conn.commit", allow=["app/db.py", "app/clean.py", "app/db.py::Rep"])
    assert len(stale) == 2
    assert all("no longer does this" in line for line in stale)


def test_a_guard_that_cannot_check_fails(project):
    with pytest.raises(UserError, match="no Python files"):
        forbid("scr", calls="a")
    with pytest.raises(UserError, match="needs calls="):
        forbid("src")
    with pytest.raises(UserError, match="not a dotted name"):
        forbid("src", imports="import requests")
    project.write({"src/broken.py": "conn.commit("})
    with pytest.raises(UserError, match=r"cannot check src.broken\.py"):
        forbid("src", calls="conn.commit")
