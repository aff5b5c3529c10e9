import sys

from manual import examples

REDIS = """
import os, socket
server = socket.create_server(("127.0.0.1", int(os.environ["STUB_PORT_6379"])))
print("Ready to accept connections", flush=True)
while True:
    with server.accept()[0] as peer:
        if peer.recv(100):
            peer.sendall(b"+PONG\\r\\n")
"""


def test_the_examples_pass(project, stub):
    stub.images["redis:7"] = [sys.executable, "-S", "-c", REDIS]
    texts = [*examples("docs/containers.md", "python"), "def test_shared(redis): assert redis.port()"]
    project.write({"tests/containers/test_it.py": "\n".join(texts)})
    run = project.nox("-s", "containers", env={"DOCKER_HOST": stub.host})
    assert (run.code, run.layer("containers")["counts"]["passed"]) == (0, 2), run
