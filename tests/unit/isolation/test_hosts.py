import socket
import sys

import pytest

from nox_layers.plugin import isolation
from nox_layers.plugin.isolation.hosts import Hosts, check_entry
from nox_layers.plugin.isolation.tools import tool_variables
from nox_layers.system import listeners


@pytest.mark.parametrize(
    ("entry", "host", "port", "allowed"),
    [
        ("API.Example.test.", "api.example.test", 443, True),
        ("example.test", "api.example.test", 443, False),
        ("*.example.test:443", "a.b.example.test", 443, True),
        ("*.example.test:443", "a.example.test", 80, False),
        ("*.example.test", "badexample.test", 443, False),
        ("bücher.test", "xn--bcher-kva.test", 443, True),
        ("localhost:6379", "::1", 6379, True),
        ("[0::1]:6379", "127.0.0.1", 6379, True),
        ("127.0.0.1:6379", "127.0.0.1", 5432, False),
        ("127.0.0.1", "127.0.0.2", 80, False),
        ("*", "anything.test", 1, True),
    ],
)
def test_matching(entry, host, port, allowed):
    check_entry(entry)
    assert Hosts(entry).has(host, port) is allowed


@pytest.mark.parametrize(
    "entry",
    ["", "http://a.test", "a.test/path", "a.test:", "a.test:0", "a.test:99999", "a:b", "a b", "10.0.0.0/8",
     "300.1.1.1", "6379", ":6379", "[::1", "[::1]80", "a,b", "@defaults", "a.*.test"],
)  # fmt: skip
def test_a_malformed_entry_is_named_with_the_valid_form(entry):
    with pytest.raises(ValueError, match="host:port") as raised:
        check_entry(entry)
    assert repr(entry) in str(raised.value)


def test_allow_keeps_no_password():
    env = {}
    isolation.allow(env, "postgresql://me:hunter2@db.test/shop", "unix:///run/x.sock", "")
    isolation.allow(env, "https://app.test/login")
    assert env[isolation.SERVICES_VARIABLE].split() == ["db.test:5432", "/run/x.sock", "app.test:443"]


@pytest.mark.parametrize("kernel_answers", [True, False])
def test_the_snapshot_holds_a_server_that_listens(kernel_answers, monkeypatch):
    def refuse():
        raise OSError

    if not kernel_answers:
        monkeypatch.setattr(listeners, "from_kernel", refuse)
    with socket.create_server(("127.0.0.1", 0)) as server:
        start = f"tcp {server.getsockname()[1]} 127.0.0.1 "
        assert any(line.startswith(start) for line in listeners.snapshot())


def test_bsd_netstat():
    text = """Proto Recv-Q Send-Q  Local Address  Foreign Address  (state)
        tcp4   0  0  127.0.0.1.5432   *.*             LISTEN
        tcp46  0  0  *.6379           *.*             LISTEN
        tcp6   0  0  ::1.8000         *.*             LISTEN
        tcp4   0  0  127.0.0.1.50000  127.0.0.1.5432  ESTABLISHED
        udp4   0  0  *.*              *.*"""
    assert listeners.parse_netstat(text) == ["tcp 5432 127.0.0.1 -", "tcp 6379 :: -", "tcp 8000 ::1 -"]


@pytest.mark.skipif(sys.platform != "linux", reason="these are Linux's locations")
def test_tools_keep_their_places_and_indexes_but_not_their_credentials(tmp_path):
    home, out = tmp_path / "home", tmp_path / "out"
    for folder in (".cache/uv", ".cache/ms-playwright", ".npm", ".pyenv", ".config/uv", ".config/pip"):
        (home / folder).mkdir(parents=True)
    (home / ".config/uv/uv.toml").write_text('index-url = "https://me:dummy-secret@index.test/simple"')
    (home / ".config/pip/pip.conf").write_text("[global]\nindex-url = https://dummy-secret@index.test/")
    (home / ".npmrc").write_text("registry=https://index.test/\n//index.test/:_authToken=dummy-secret\n")
    (home / ".gitconfig").write_text("[safe]\n\tdirectory = /checkout\n")
    found = tool_variables({"HOME": str(home), "npm_config_cache": "/mine"}, out)
    assert found["UV_CACHE_DIR"] == str(home / ".cache/uv")
    assert found["PLAYWRIGHT_BROWSERS_PATH"] == str(home / ".cache/ms-playwright")
    assert found["PYENV_ROOT"] == str(home / ".pyenv")
    assert found["GIT_CONFIG_VALUE_0"] == "/checkout"
    assert not {"NPM_CONFIG_CACHE", "CARGO_HOME"} & found.keys()
    copies = [path.read_text() for path in out.rglob("*") if path.is_file()]
    assert [("https://index.test/" in text, "dummy-secret" in text) for text in copies] == [(True, False)] * 3
