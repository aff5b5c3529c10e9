"""Every forbidden address here is a loopback listener of the test's own."""

import contextlib
import socket
import sys
import tempfile

import pytest

from isolation_stub import http_stub, was_reached

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses 127.0.0.2, uvloop and Unix sockets")

CLIENTS = """
    import asyncio, os, socket, subprocess, sys, threading, urllib.request
    from concurrent.futures import ThreadPoolExecutor
    from unittest import mock
    import asyncpg, curl_cffi.requests, psycopg, psycopg2, pytest, uvloop
    from isolation_stub import http_stub

    PORT, FOLDER = int(os.environ["DECOY_PORT"]), os.environ["DECOY_FOLDER"]
    URL, PATH = f"http://127.0.0.1:{PORT}", f"{FOLDER}/.s.PGSQL.5432"
    DSN = f"postgresql://me@localhost:{PORT}/shop?connect_timeout=2"
    CHILD = f"import socket; socket.create_connection(('127.0.0.1', {PORT}))"

    def unix():
        with socket.socket(socket.AF_UNIX) as client:
            client.connect(PATH)

    def child(**options):
        done = subprocess.run([sys.executable, "-c", CHILD], capture_output=True, text=True, **options)
        raise OSError(done.stderr)

    def cleared():
        with mock.patch.dict(os.environ, clear=True):
            socket.create_connection(("127.0.0.1", PORT))

    def by_variables():
        with mock.patch.dict(os.environ, PGHOST=FOLDER, PGPORT="5432"):
            psycopg2.connect("connect_timeout=2")

    def redirected():
        with http_stub() as stub:
            curl_cffi.requests.get(f"{stub.url}/redirect?to={URL}", timeout=5)

    async def curl_async():
        async with curl_cffi.requests.AsyncSession() as session:
            await session.get(URL, timeout=5)

    WAYS = {
        "socket": lambda: socket.create_connection(("127.0.0.1", PORT)),
        "wildcard": lambda: socket.create_connection(("0.0.0.0", PORT)),
        "unix": unix,
        "cleared": cleared,
        "urllib": lambda: urllib.request.urlopen(URL, timeout=5),
        "thread": lambda: ThreadPoolExecutor().submit(unix).result(),
        "child": child,
        "bare-child": lambda: child(env={}),
        "asyncio": lambda: asyncio.run(asyncio.open_connection("127.0.0.1", PORT)),
        "uvloop": lambda: uvloop.run(asyncio.open_connection("localhost", PORT)),
        "uvloop-unix": lambda: uvloop.run(asyncio.open_unix_connection(PATH)),
        "psycopg": lambda: psycopg.connect(DSN),
        "psycopg-unix": lambda: psycopg.connect(host=FOLDER, port=5432, connect_timeout=2),
        "psycopg-async": lambda: asyncio.run(psycopg.AsyncConnection.connect(DSN)),
        "psycopg2": lambda: psycopg2.connect(DSN),
        "psycopg2-variables": by_variables,
        "asyncpg": lambda: asyncio.run(asyncpg.connect(host="127.0.0.1", port=PORT, timeout=2)),
        "curl": lambda: curl_cffi.requests.get(URL, timeout=5),
        "curl-async": lambda: asyncio.run(curl_async()),
        "curl-redirect": redirected,
    }

    @pytest.mark.parametrize("way", WAYS)
    def test_refused(way):
        with pytest.raises(OSError, match="allow-hosts") as raised:
            WAYS[way]()
        assert way == "bare-child" or f"test_refused[{way}]" in str(raised.value)
        assert str(PORT) in str(raised.value) or PATH in str(raised.value)

    def test_the_clients_own_errors_and_codes():
        with pytest.raises(psycopg.OperationalError):
            psycopg.connect(DSN)
        with socket.socket() as client:
            assert client.connect_ex(("127.0.0.1", PORT)) != 0

    def test_new_servers_are_reachable(tmp_path):
        with http_stub() as stub:
            assert curl_cffi.requests.get(stub.url).ok
            urllib.request.urlopen(f"http://localhost:{stub.port}").close()
        with socket.socket(socket.AF_UNIX) as server, socket.socket(socket.AF_UNIX) as client:
            server.bind(str(tmp_path / "a-socket.sock"))
            server.listen()
            client.connect(str(tmp_path / "a-socket.sock"))

    @pytest.mark.network
    def test_marked():
        port = os.environ["OPEN_PORT"]
        socket.create_connection(("127.0.0.1", int(port))).close()
        subprocess.run([sys.executable, "-c", CHILD.replace(str(PORT), port)], check=True)

    def test_the_marker_ends_with_its_test():
        with pytest.raises(OSError, match="allow-hosts"):
            socket.create_connection(("127.0.0.1", int(os.environ["OPEN_PORT"])))
"""

PHASES = """
    import atexit, os, socket

    def attempt(host):
        try:
            socket.create_connection((host, int(os.environ["DECOY_PORT"])))
        except Exception:
            pass

    attempt("127.1")
    atexit.register(attempt, "::ffff:127.0.0.1")
    import zmq
"""


@pytest.fixture
def project(project):
    import isolation_stub

    with open(isolation_stub.__file__, "rb") as file:
        return project.write({"tests/isolation_stub.py": file.read()})


def findings(run, kind, layer="unit"):
    return [each for each in run.layer(layer)["findings"] if each["kind"] == kind]


def test_a_server_that_was_already_listening_is_refused_to_every_client(project):
    project.write({"tests/test_it.py": CLIENTS, "tests/conftest.py": PHASES, "tests/zmq.py": ""})
    project.write({"pyproject.toml": '[tool.nox-layers.layers.unit]\npaths = ["tests"]\nmarker = "network"'})
    with contextlib.ExitStack() as stack:
        decoy, opened = (stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2))
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        unix = stack.enter_context(socket.create_server(f"{folder}/.s.PGSQL.5432", family=socket.AF_UNIX))
        ports = {"DECOY_PORT": str(decoy.getsockname()[1]), "OPEN_PORT": str(opened.getsockname()[1])}
        run = project.nox("-s", "unit", env={**ports, "DECOY_FOLDER": folder})
        assert run.code == 0, run
        assert [was_reached(each) for each in (decoy, unix, opened)] == [False, False, True]
    tests = {each.get("test") for each in findings(run, "network")}
    assert {None, "tests/test_it.py::test_refused[thread]", "tests/test_it.py::test_refused[child]"} <= tests
    assert f'allow-hosts = ["@default", "127.0.0.1:{ports["DECOY_PORT"]}"]' in run.output
    assert findings(run, "unguarded")[0]["text"].startswith("zmq ")


def test_allow_hosts_replaces_the_default_but_not_socket_pairs_or_services(project):
    with http_stub() as listed:
        project.write(
            {
                "pyproject.toml": f'[tool.nox-layers]\nallow-hosts = ["localhost:{listed.port}"]',
                "tests/test_it.py": f"""
                    import asyncio, os, socket, urllib.request
                    import pytest
                    from isolation_stub import http_stub
                    from nox_layers.plugin.isolation import allow, withdraw

                    def test_listed():
                        urllib.request.urlopen("{listed.url}").close()

                    def test_new_server():
                        with http_stub("127.0.0.2") as stub:
                            with pytest.raises(OSError, match="@default"):
                                urllib.request.urlopen(stub.url)
                            assert stub.hits == 0
                            allow(os.environ, stub.url)
                            urllib.request.urlopen(stub.url).close()
                            withdraw(stub.url)
                            with pytest.raises(OSError, match="@default"):
                                urllib.request.urlopen(stub.url)

                    def tcp_socketpair():
                        with socket.create_server(("127.0.0.1", 0)) as server:
                            return socket.create_connection(server.getsockname()), server.accept()[0]

                    def test_socket_pair(monkeypatch):
                        fallback = getattr(socket, "_fallback_socketpair", tcp_socketpair)
                        monkeypatch.setattr(socket, "socketpair", fallback)
                        asyncio.run(asyncio.sleep(0))
                """,
            }
        )
        run = project.nox("-s", "unit")
    assert (run.code, listed.hits) == (0, 1), run


def test_command_layers_are_guarded_and_paid_layers_spare_local_servers(project):
    with socket.create_server(("127.0.0.1", 0)) as decoy:
        project.write(
            {
                "pyproject.toml": f"""
                    [tool.nox-layers.layers.script]
                    command = ["{sys.executable}", "script.py"]
                    paid = true
                """,
                "script.py": f"import socket; socket.create_connection({decoy.getsockname()})",
            }
        )
        run = project.nox("-s", "script")
        assert not was_reached(decoy)
    assert run.statuses["script"] == "failed"
    assert "was listening before the run" in findings(run, "network", "script")[0]["text"]
