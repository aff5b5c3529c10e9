import sys

import pytest

from docker_stub import StubEngine

# Listens late, so that a check which trusts the proxy's accept is caught.
ECHO = """
import os, socket, time
print("starting", flush=True)
time.sleep(float(os.environ.get("DELAY", 0)))
server = socket.create_server(("127.0.0.1", int(os.environ["STUB_PORT_7"])))
print("listening", flush=True)
while True:
    with server.accept()[0] as peer:
        peer.sendall(peer.recv(100))
"""


@pytest.fixture
def stub():
    with StubEngine() as engine:
        engine.images["echo:1"] = [sys.executable, "-S", "-c", ECHO]
        engine.images["shell:1"] = ["sh", "-c"]
        yield engine
