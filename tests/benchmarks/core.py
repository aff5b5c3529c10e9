"""What the path from pyproject.toml to the exit code costs, with parallelism left out."""

import argparse
import shutil
import sys

from measure import NOX, WORK, Command, compare, uv, write
from suites import FIVE, generated, layer_python, plain_session, published

_NOX_UV = """import nox
from nox_uv import session

nox.options.default_venv_backend = "uv"


@session(uv_groups=["tests"])
def unit(s):
    s.run("pytest")
"""
_SERIAL = [*NOX, "-s", "unit", "--", "--workers", "1"]


def peers():
    venv = WORK / "core" / "peers"
    if not venv.exists():
        uv("venv", "--python", sys.executable, venv)
        uv("pip", "install", "--python", venv, "tox-uv", "nox-uv")
    return venv / "bin"


def tox(folder, python):
    """tox-uv with the very packages of our virtualenv."""
    frozen = [line for line in uv("pip", "freeze", "-q", "--python", python).splitlines() if "==" in line]
    deps = "".join(f"\n    {line}" for line in frozen)
    settings = f"[testenv:unit]\nbase_python = {python.resolve()}\npackage = editable\n"
    settings += f"deps ={deps}\ncommands = pytest\n"
    write(folder, {"peer_tox.ini": settings})
    return Command([peers() / "tox", "-c", "peer_tox.ini", "-e", "unit"], folder, codes=(0, 1))


def listing(names):
    for name in names:
        folder = published(name, "core")
        plain = plain_session(folder, "plain", ["pytest"])[:-2]
        commands = {
            "nox-layers": Command([*NOX, "-l"], folder),
            "plain noxfile": Command([*plain, "-l"], folder),
        }
        compare(f"nox -l on {name}", commands, rounds=21, memory=False)


def warm(names):
    for name in names:
        folder = published(name, "core")
        python = layer_python(folder)
        commands = {
            "nox-layers, one process": Command(_SERIAL, folder, codes=(0, 1)),
            "hand-written session": Command(
                plain_session(folder, "plain", [python.with_name("pytest")]), folder, codes=(0, 1)
            ),
            "tox-uv": tox(folder, python),
        }
        slow = name == "networkx"
        compare(f"warm run of {name}", commands, rounds=1 if slow else 5, memory=not slow)


def first(names):
    for name in names:
        folder = published(name, "core")
        if (folder / "uv.lock").exists() and "lock = false" not in (folder / "pyproject.toml").read_text():
            write(folder, {"uv_nox.py": _NOX_UV})

            def forget(folder=folder):
                shutil.rmtree(folder / ".nox", ignore_errors=True)

            path = {"PATH": f"{peers()}:/usr/bin:/bin"}
            commands = {
                "nox-layers": Command([*NOX, "-s", "unit"], folder, before=forget),
                "nox-uv": Command([peers() / "nox", "-f", "uv_nox.py", "-s", "unit"], folder, path, forget),
            }
            compare(f"first run of {name}, with uv's cache warm", commands, rounds=3, memory=False)


def scale(names):
    for tests in (10_000, 100_000):
        folder = generated("core", tests)
        plain = plain_session(folder, "plain", [layer_python(folder).with_name("pytest"), "-q"])
        commands = {
            "nox-layers, one process": Command([*_SERIAL, "-q"], folder),
            "hand-written session": Command(plain, folder),
        }
        compare(f"{tests:,} generated tests", commands, rounds=1)


def main():
    parts = {part.__name__: part for part in (listing, warm, first, scale)}
    parser = argparse.ArgumentParser("nox -s bench -- core", description=__doc__)
    parser.add_argument("--parts", nargs="+", default=list(parts), choices=parts)
    parser.add_argument("--suites", nargs="+", default=FIVE, metavar="NAME")
    options = parser.parse_args()
    for name in options.parts:
        parts[name](options.suites)
