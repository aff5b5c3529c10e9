"""Tiny projects that tests write, and run with the real nox."""

import json
import os
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

NOXFILE = "import nox_layers\n\nnox_layers.register()\n"
# What the run around us set, and what would make the run inside depend on this machine.
_OUTER = ("NOX", "PYTEST_", "COVERAGE_", "COV_CORE_", "GITHUB_", "FORCE_COLOR", "PYTHONDONTWRITEBYTECODE")


@dataclass
class Run:
    code: int
    stdout: str
    stderr: str
    root: Path

    @property
    def output(self):
        return self.stdout + self.stderr

    @property
    def report(self):
        return json.loads((self.root / ".nox/layers/report.json").read_bytes())

    def layer(self, name):
        return {layer["name"]: layer for layer in self.report["layers"]}[name]

    @property
    def statuses(self):
        return {layer["name"]: layer["status"] for layer in self.report["layers"]}

    def __repr__(self):
        return f"exit {self.code}\n{self.output}"


class Project:
    def __init__(self, root):
        self.root = root
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(_OUTER)}
        self.env.pop("CI", None)
        self.env["DOCKER_HOST"] = f"unix://{root}/no-engine.sock"
        self.write({"noxfile.py": NOXFILE})

    def write(self, files):
        for name, text in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        return self

    def start(self, *args, env=None, venv=False, **popen):
        """Start nox. Without ``venv`` the layers use this interpreter, which is several times as quick."""
        command = [sys.executable, "-m", "nox", *([] if venv else ["--no-venv"]), *args]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            command, cwd=self.root, env=self.env | (env or {}), encoding="utf-8", **(pipes | popen)
        )

    def finish(self, process, timeout=300):
        try:
            stdout, stderr = process.communicate(timeout=timeout)
        finally:
            process.kill()
        return Run(process.returncode, stdout or "", stderr or "", self.root)

    def nox(self, *args, env=None, venv=False):
        return self.finish(self.start(*args, env=env, venv=venv))

    def run(self, *command, env=None):
        """Run another program, looked for first beside this interpreter."""
        path = os.pathsep.join([str(Path(sys.executable).parent), self.env["PATH"]])
        env = self.env | {"PATH": path} | (env or {})
        done = subprocess.run(
            command, cwd=self.root, env=env, capture_output=True, encoding="utf-8", timeout=300
        )
        return Run(done.returncode, done.stdout, done.stderr, self.root)

    def git(self, *args):
        run = self.run("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *args)
        assert run.code == 0, run
        return run.stdout.strip()


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return value


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
