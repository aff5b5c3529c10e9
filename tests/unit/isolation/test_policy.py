"""The guard's decisions about outside hosts. The resolver is a stub, and nothing here connects."""

import json
import socket
import subprocess
import sys

import pytest

from nox_layers.plugin import isolation
from nox_layers.plugin.isolation import clients, guard, policy


@pytest.fixture
def allowing(tmp_path, monkeypatch):
    (tmp_path / policy.LISTENERS).write_text("tcp 5432 0.0.0.0 -")
    addresses = {"api.test": "192.0.2.1", "home.test": "127.0.0.1"}
    monkeypatch.setattr(policy, "_getaddrinfo", lambda host, port: [(2, 1, 6, "", (addresses[host], port))])
    for name, empty in {"_old": None, "_names": {}, "_noted": set()}.items():
        monkeypatch.setattr(policy, name, empty)

    def allow(*entries):
        variables = {isolation.FOLDER_VARIABLE: str(tmp_path), isolation.HOSTS_VARIABLE: "\n".join(entries)}
        monkeypatch.setattr(guard, "variables", variables)

    return allow


def test_outside_hosts_are_refused_and_noted(allowing, tmp_path):
    allowing("@default")
    with pytest.raises(socket.gaierror, match=r'"api\.test:443"'):
        policy.check_host("api.test", 443)
    with pytest.raises(ConnectionRefusedError, match="outside this machine"):
        policy.check_host("192.0.2.1", 53, "udp")
    assert [json.loads(line)[0] for line in (tmp_path / policy.NOTES).read_text().splitlines()] == [
        "network"
    ] * 2


def test_an_allowed_name_opens_its_addresses_on_its_port_only(allowing):
    allowing("api.test:443")
    policy.check_lookup("API.test")
    policy.resolved("API.test", ["192.0.2.1"])
    policy.check_host("192.0.2.1", 443)
    with pytest.raises(OSError, match=r"api\.test:80 was refused"):
        policy.check_host("192.0.2.1", 80)


def test_a_paid_layer_reaches_outside_but_not_an_old_server_behind_a_public_name(allowing):
    allowing("@default", "@outside")
    policy.check_host("api.test", 443)
    with pytest.raises(OSError, match="listening before"):
        policy.check_host("home.test", 5432)


@pytest.mark.parametrize(
    "given",
    [
        {"host": "localhost,localhost", "port": "1,5432"},
        {"host": "x.test", "hostaddr": "127.0.0.1"},
        {"service": "dev"},
    ],
)
def test_each_way_to_tell_libpq_of_a_server(given, allowing, tmp_path, monkeypatch):
    allowing("@default")
    (tmp_path / "services").write_text("[dev]\nhost=localhost\nport=5432\n")
    monkeypatch.setenv("PGSERVICEFILE", str(tmp_path / "services"))
    for name in ("PGPORT", "PGHOSTADDR"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(OSError, match=":5432 was refused"):
        clients.check_libpq(given)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells one server from the next")
def test_the_port_of_a_server_that_has_ended_is_free_again(allowing, tmp_path):
    from nox_layers.system.listeners import snapshot

    allowing("@default")
    with socket.create_server(("127.0.0.1", 0)) as old:
        address = old.getsockname()
        (tmp_path / policy.LISTENERS).write_text("\n".join(snapshot()))
        assert policy.is_old(*address)
    with socket.create_server(address):
        assert not policy.is_old(*address)


def test_no_lookup_of_an_outside_name_reaches_the_resolver(tmp_path):
    script = """if True:
        import _socket, os, sys
        assert "socket" not in sys.modules, "it would keep the real resolver"
        asked = []
        names = "getaddrinfo gethostbyname gethostbyname_ex gethostbyaddr getnameinfo".split()
        for name in names:
            setattr(_socket, name, lambda host, *args: asked.append(host) or [])
        os.environ.update(NOX_LAYERS_ISOLATION=sys.argv[1], NOX_LAYERS_ALLOW_HOSTS="listed.test")
        from nox_layers.plugin.isolation import guard
        guard.variables.clear()
        guard.start()
        import socket
        calls = [("a.test", 80), ["a.test"], ["a.test"], ["192.0.2.1"], (("192.0.2.1", 1), 0)]
        for name, args in zip(names, calls):
            try:
                getattr(socket, name)(*args)
            except socket.gaierror as error:
                print("allow-hosts" in str(error))
        socket.getaddrinfo("listed.test", 80), socket.getaddrinfo("localhost", 80)
        print(*asked)
    """
    done = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)
    assert done.stdout.split() == ["True"] * 5 + ["listed.test", "localhost"], done.stderr
