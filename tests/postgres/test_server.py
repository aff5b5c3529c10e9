"""Starting a server of our own."""

import contextlib
import os
import shutil
import socket

import psutil
import pytest

from nox_layers.errors import UserError
from nox_layers.services.postgres import programs, server
from postgres_support import query, spec_for


@pytest.fixture
def start(tmp_path):
    def started(**keys):
        own = server.Server(spec_for(tmp_path, database="postgres", **keys), "a")
        stack.callback(own.close)
        own.initialise("word")
        return own.start("word").url()

    with contextlib.ExitStack() as stack:
        yield started


def test_a_port_taken_at_the_last_moment(start, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as squatter:
        ports = [server.free_port(), squatter.getsockname()[1]]
        monkeypatch.setattr(server, "free_port", ports.pop)
        assert query(start(), "select 1") == [(1,)] and not ports


@pytest.mark.parametrize(
    "lang, keys, expected",
    [(None, {}, ("UTF8", "ÉÖ")), ("xx_XX.missing", {"encoding": "LATIN1", "locale": "C"}, ("LATIN1", "éö"))],
)
def test_text_follows_the_keys_and_not_lang(start, monkeypatch, lang, keys, expected):
    for name in ("LANG", "LC_ALL"):
        monkeypatch.setenv(name, lang) if lang else monkeypatch.delenv(name, raising=False)
    found = query(start(**keys), "select current_setting('server_encoding'), upper('éöü'::varchar(2))")
    assert found == [expected]


@pytest.mark.skipif(os.name == "nt" or os.geteuid(), reason="only root hands the server to another user")
def test_under_root_it_runs_as_nobody_or_names_the_remedy(start, tmp_path):
    ((pid,),) = query(start(), "select pid from pg_stat_activity where backend_type = 'checkpointer'")
    assert psutil.Process(pid).username() == "nobody"

    (tmp_path / "private").mkdir(mode=0o700)
    shutil.copy(programs.find() / "initdb", tmp_path / "private")
    with pytest.raises(UserError, match=f"nobody cannot reach .* set {programs.VARIABLE}"):
        start(programs=str(tmp_path / "private"))
