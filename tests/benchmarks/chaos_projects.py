"""A small project for each way to run a layer. Its last test fails while ``shop/price.py`` is wrong."""

import json
import shutil
import sys
from dataclasses import dataclass, field

from wheels import BACKEND, PACKAGE

PRICE = "def price():\n    return {value}\n\n\ndef edition():\n    return {edition}\n"
CHECK = "import time\nfrom shop.price import *\n\ntime.sleep(0.1)\nedition()\nassert price() == 3\n"
_TESTS = """
import subprocess, sys, time
from shop.price import edition, price

def test_first({fixtures}):
    {body}
    assert edition()

def test_child():
    subprocess.run([sys.executable, "-c", "import time; time.sleep(0.1)"], check=True)

def test_last():
    assert edition() and price() {comparison}
"""
_APP = """
import http.server, sys

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"open")

http.server.ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""
_WINDOW = "import tkinter\n\nroot = tkinter.Tk()\nroot.title('Shop')\nroot.mainloop()\n"
_MIGRATE = "import psycopg\n\nwith psycopg.connect() as db:\n    db.execute('create table orders (id int)')\n"
_ORDER = """import psycopg
    with psycopg.connect(postgres_dsn) as db:
        assert db.execute("select count(*) from orders").fetchone() == (0,)
        db.execute("insert into orders values (1)")"""
_BUILD = "import pathlib, time; time.sleep(0.1); pathlib.Path('.nox/built').touch()"


@dataclass
class Case:
    args: list
    #: Of pyproject.toml.
    tables: str
    files: dict = field(default_factory=dict)
    #: Whether the layer gets a virtualenv, and a new package before each trial.
    installs: bool = False


def _tests(layer, fixtures="", body="time.sleep(0.1)", files=2):
    return {
        f"tests/{layer}/test_{number}.py": _TESTS.format(
            fixtures=fixtures, body=body, comparison="== 3" if number == files - 1 else ""
        )
        for number in range(files)
    }


def _layer(name, **keys):
    lines = (f"{key.replace('_', '-')} = {json.dumps(value)}\n" for key, value in keys.items())
    return f"[tool.nox-layers.layers.{name}]\n{''.join(lines)}"


_COMMAND = _layer("script", command=["python", "check.py"], build=[["python", "-c", _BUILD]])
#: A virtualenv's Python often has no tkinter.
_TK_PYTHON = shutil.which("/usr/bin/python3") or sys.executable

CASES = {
    "unit": Case(["-s", "unit"], _layer("unit", workers=2), _tests("unit", files=3)),
    "command": Case(["-s", "script"], _COMMAND),
    "install": Case(
        ["-s", "script"],
        f'{PACKAGE}dependencies = ["tiny"]\n[tool.uv]\nno-index = true\nfind-links = ["wheels"]\n'
        + _layer("script", command=["python", "check.py"]),
        {
            "backend.py": BACKEND.replace("Version: 1\\n", "Version: 1\\nRequires-Dist: tiny\\n"),
            "check.py": CHECK + "import tiny\n\nassert edition() == tiny.VERSION\n",
        },
        installs=True,
    ),
    "postgres": Case(
        ["-s", "postgres"],
        _layer("postgres", migrate=["python", "migrate.py"], workers=2),
        _tests("postgres", "postgres_dsn", _ORDER) | {"migrate.py": _MIGRATE},
    ),
    "e2e": Case(
        ["-s", "e2e"],
        _layer("e2e", serve=["python", "app.py", "{port}"], ready="/", workers=1),
        _tests("e2e", "page", "assert page.goto('/').text() == 'open'", files=1) | {"app.py": _APP},
    ),
    "desktop": Case(
        ["-s", "desktop"],
        _layer("desktop", program=[_TK_PYTHON, "window.py"], window="Shop", display="virtual"),
        _tests("desktop", "desktop", "assert desktop.title == 'Shop'", files=1) | {"window.py": _WINDOW},
    ),
    "changed": Case(["-s", "changed"], _layer("unit", workers=2), _tests("unit")),
    "coverage": Case(["-s", "coverage"], _layer("unit", workers=2), _tests("unit")),
    "sessions": Case(["-j", "2", "-s", "unit", "script"], _COMMAND, _tests("unit")),
}
