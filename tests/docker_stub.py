"""A stub Docker engine on a socket that the test owns. Its containers are local processes.

    with StubEngine() as engine:
        engine.images["web:1"] = [sys.executable, "server.py"]    # the entry point; the command follows
        project.nox("-s", "containers", env={"DOCKER_HOST": engine.host})

A process gets the container's variables, ``STUB_ROOT`` (the folder that stands for ``/``) and, for each
published port N, ``STUB_PORT_N``: where to listen. As with Docker, a proxy accepts on the outer port
whether or not anything listens behind it. An image may also be a function from the body of the request
that created the container to a whole command.
"""

import contextlib
import io
import json
import os
import re
import shutil
import signal
import socket
import socketserver
import struct
import subprocess
import tarfile
import tempfile
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from nox_layers.services.lifecycle import free_port


class Refusal(Exception):
    """Arguments: the HTTP status and the engine's message."""


class StubEngine:
    def __init__(self):
        self.images = {}
        #: Images that a pull would bring.
        self.registry = {}
        self.containers = {}
        #: The body of every request to create a container.
        self.created = []
        #: The platform and the encoded login of every pull.
        self.pulls = []
        self.info = {"ServerVersion": "0.0-stub", "OSType": "linux"}
        #: "METHOD /path" of every request.
        self.requests = []
        #: Seconds to wait before answering, by a pattern for "METHOD /path".
        self.delays = {}
        #: Refusals to give, one a request until none is left, by such a pattern.
        self.refusals = {}
        self.closing = threading.Event()
        self.execs = {}
        # A test's own folder may be too long for a socket.
        self.folder = Path(tempfile.mkdtemp(prefix="engine-", dir="/tmp"))
        self.host = f"unix://{self.folder}/docker.sock"
        self._server = _Server(str(self.folder / "docker.sock"), _Handler)
        self._server.engine = self
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def add_container(self, body):
        container = StubContainer(self, body)
        self.containers[container.id] = container
        return container

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()
        for container in list(self.containers.values()):
            container.stop()
        shutil.rmtree(self.folder)


class StubContainer:
    def __init__(self, engine, body):
        self.id, self.body, self.engine = os.urandom(32).hex(), body, engine
        self.labels = body.get("Labels") or {}
        self.root = engine.folder / self.id[:12]
        self.root.mkdir()
        self.log = self.root / ".log"
        self.log.touch()
        self.process, self.health, self._listeners = None, None, []
        self.env = {"PATH": os.environ["PATH"], "STUB_ROOT": str(self.root)}
        self.env |= dict(entry.split("=", 1) for entry in body.get("Env") or [])

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    def start(self):
        for port, (binding,) in (self.body["HostConfig"].get("PortBindings") or {}).items():
            try:
                listener = socket.create_server(("127.0.0.1", int(binding["HostPort"])))
            except OSError:
                raise Refusal(500, "bind: address already in use") from None
            self._listeners.append(listener)
            inner = free_port()
            self.env[f"STUB_PORT_{port.split('/')[0]}"] = str(inner)
            threading.Thread(target=_proxy, args=(listener, inner), daemon=True).start()
        image = self.engine.images[self.body["Image"]]
        command = image(self.body) if callable(image) else [*image, *(self.body.get("Cmd") or [])]
        with self.log.open("ab") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self.process = subprocess.Popen(command, env=self.env, cwd=self.root, process_group=0, **streams)

    def stop(self):
        if self.process:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
        while self._listeners:
            with self._listeners.pop() as listener, contextlib.suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)

    def describe(self):
        state = {"Running": self.running, "ExitCode": (self.process and self.process.returncode) or 0}
        state |= {"Pid": self.process.pid if self.running else 0, "Health": self.health}
        config = {"Tty": False, "Labels": self.labels}
        return {"Id": self.id, "Labels": self.labels, "State": state, "Config": config}


def _proxy(listener, port):
    def pump(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def serve(outer):
        with outer, contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)) as inner:
            threading.Thread(target=pump, args=(inner, outer), daemon=True).start()
            pump(outer, inner)

    with contextlib.suppress(OSError):
        while True:
            threading.Thread(target=serve, args=(listener.accept()[0],), daemon=True).start()


def _frame(stream, data):
    return struct.pack(">BxxxL", stream, len(data)) + data if data else b""


class _Server(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True

    def handle_error(self, request, address):
        """Clients that were killed or gave up are part of the tests."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *args):
        pass

    def answer(self):
        self.engine = engine = self.server.engine
        url = urlsplit(self.path)
        path, self.query = re.sub(r"^/v[\d.]+", "", unquote(url.path)), dict(parse_qsl(url.query))
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = f"{self.command} {path}"
        engine.requests.append(request)
        engine.closing.wait(
            sum(delay for pattern, delay in engine.delays.items() if re.match(pattern, request))
        )
        try:
            for pattern, refusals in engine.refusals.items():
                if refusals and re.match(pattern, request):
                    raise refusals.pop(0)
            for pattern, route in _ROUTES.items():
                if match := re.fullmatch(pattern, request):
                    return route(self, *match.groups())
            raise Refusal(404, "page not found")
        except Refusal as refusal:
            self.send({"message": refusal.args[1]}, refusal.args[0])

    do_GET = do_POST = do_PUT = do_DELETE = answer

    def send(self, value, status=200):
        data = value if isinstance(value, bytes) else json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def stream(self, chunks):
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for chunk in filter(None, chunks):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    def container(self, name):
        if name not in self.engine.containers:
            raise Refusal(404, f"No such container: {name}")
        return self.engine.containers[name]

    def image(self, name):
        if name not in self.engine.images:
            raise Refusal(404, f"No such image: {name}")
        self.send({"Id": name})

    def pull(self):
        name = f"{self.query['fromImage']}:{self.query['tag']}"
        if name in self.engine.registry:
            self.engine.images[name] = self.engine.registry[name]
        outcome = (
            {"status": "Downloaded"}
            if name in self.engine.images
            else {"errorDetail": {"message": "manifest unknown"}}
        )
        self.engine.pulls.append((self.query.get("platform"), self.headers.get("X-Registry-Auth")))
        self.stream([b'{"status": "Pulling"}\n', json.dumps(outcome).encode()])

    def create(self):
        body = json.loads(self.body)
        if body["Image"] not in self.engine.images:
            raise Refusal(404, f"No such image: {body['Image']}")
        self.engine.created.append(body)
        if "docker.sock" in json.dumps([body["HostConfig"].get(key) for key in ("Binds", "Mounts")]):
            raise Refusal(403, "mounting the engine's socket is not allowed")
        self.send({"Id": self.engine.add_container(body).id}, 201)

    def listing(self):
        wanted = json.loads(self.query.get("filters", "{}")).get("label", [])
        self.send(
            [
                container.describe()
                for container in list(self.engine.containers.values())
                if {*container.labels, *map("=".join, container.labels.items())} >= set(wanted)
            ]
        )

    def act(self, name, action):
        getattr(self.container(name), "stop" if action == "kill" else action)()
        self.send(b"", 204)

    def delete(self, name):
        self.container(name).stop()
        self.engine.containers.pop(name, None)
        self.send(b"", 204)

    def unpack(self, name):
        with tarfile.open(fileobj=io.BytesIO(self.body)) as archive:
            for member in filter(tarfile.TarInfo.isfile, archive):
                file = self.container(name).root / member.name.lstrip("/")
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(archive.extractfile(member).read())
                file.chmod(member.mode)
        self.send(b"")

    def logs(self, name):
        container = self.container(name)

        def chunks():
            with container.log.open("rb") as log:
                while self.query.get("follow") == "1" and container.running:
                    yield _frame(1, log.read())
                    self.engine.closing.wait(0.02)
                tail = self.query.get("tail", "all")
                yield _frame(1, b"".join(log.readlines()[0 if tail == "all" else -int(tail) :]))

        self.stream(chunks())

    def create_exec(self, name):
        container = self.container(name)
        command = json.loads(self.body)["Cmd"]
        key = os.urandom(8).hex()
        self.engine.execs[key] = subprocess.run(
            command, env=container.env, cwd=container.root, capture_output=True
        )
        self.send({"Id": key}, 201)

    def start_exec(self, key):
        self.send_response(101)
        self.end_headers()
        # The SDK reads the raw socket from here on, and would lose what it had buffered with the headers.
        self.engine.closing.wait(0.3)
        done = self.engine.execs[key]
        self.wfile.write(_frame(1, done.stdout) + _frame(2, done.stderr))
        self.close_connection = True


_ROUTES = {
    "GET /_ping": lambda self: self.send(b"OK"),
    "GET /version": lambda self: self.send({"ApiVersion": "1.47", "Version": "0.0-stub"}),
    "GET /info": lambda self: self.send(self.engine.info),
    "GET /images/(.+)/json": _Handler.image,
    "POST /images/create": _Handler.pull,
    "POST /containers/create": _Handler.create,
    "GET /containers/json": _Handler.listing,
    r"GET /containers/(\w+)/json": lambda self, name: self.send(self.container(name).describe()),
    r"GET /containers/(\w+)/logs": _Handler.logs,
    r"PUT /containers/(\w+)/archive": _Handler.unpack,
    r"POST /containers/(\w+)/(start|stop|kill)": _Handler.act,
    r"POST /containers/(\w+)/wait": lambda self, name: self.send(
        {"StatusCode": self.container(name).process.wait()}
    ),
    r"POST /containers/(\w+)/exec": _Handler.create_exec,
    r"DELETE /containers/(\w+)": _Handler.delete,
    r"POST /exec/(\w+)/start": _Handler.start_exec,
    r"GET /exec/(\w+)/json": lambda self, key: self.send({"ExitCode": self.engine.execs[key].returncode}),
}
