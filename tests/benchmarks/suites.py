"""Published suites, from their source distributions, and generated ones."""

import html
import os
import re
import shutil
import tarfile
import urllib.parse
import urllib.request
from pathlib import Path

from measure import NOX, NOXFILE, WORK, Command, write
from packaging.utils import InvalidSdistFilename, parse_sdist_filename
from pip._internal.models.index import PyPI

#: rich's source distribution holds no tests, so jinja2 stands in for it wherever something is timed.
FIVE = ("flask", "click", "attrs", "jinja2", "networkx")


def _download(name):
    """The newest final release's source distribution, from pip's index."""
    archive = WORK / "downloads" / f"{name}.tar.gz"
    if not archive.exists():
        page = f"{os.environ.get('PIP_INDEX_URL', PyPI.simple_url).rstrip('/')}/{name}/"
        releases = {}
        with urllib.request.urlopen(page) as response:
            for link in re.findall(r'href="([^"#]+\.tar\.gz)(?![^>]*data-yanked)', response.read().decode()):
                try:
                    version = parse_sdist_filename(link.rpartition("/")[2])[1]
                except InvalidSdistFilename:
                    continue
                if not version.is_prerelease:
                    releases[version] = urllib.parse.urljoin(page, html.unescape(link))
        with urllib.request.urlopen(releases[max(releases)]) as response:
            archive.parent.mkdir(parents=True, exist_ok=True)
            archive.write_bytes(response.read())
    return archive


def published(name, purpose, *, fresh=False):
    """A copy of the project for one benchmark, with the two-line noxfile. A path names a local project."""
    folder = WORK / purpose / (f"local-{Path(name).name}" if os.path.dirname(name) else name)
    if fresh or not (folder / "noxfile.py").exists():
        shutil.rmtree(folder, ignore_errors=True)
        if os.path.dirname(name):
            shutil.copytree(name, folder, ignore=shutil.ignore_patterns(".nox", ".venv"))
        else:
            with tarfile.open(_download(name)) as archive:
                archive.extractall(folder.parent, filter="data")
                (folder.parent / archive.getnames()[0].partition("/")[0]).rename(folder)
        write(folder, {"noxfile.py": NOXFILE})
        _unlock_if_needed(folder)
    return folder


def _unlock_if_needed(folder):
    """A mirror may lack a file that the project's lock names."""
    if (folder / "uv.lock").exists():
        output = Command([*NOX, "-s", "unit", "--install-only"], folder, codes=(0, 1)).run()[1]
        if "404 Not Found" in output:
            print(f"{folder.name}: the index lacks a locked file, so it gets lock = false")
            with (folder / "pyproject.toml").open("a", encoding="utf-8") as file:
                file.write("\n[tool.nox-layers]\nlock = false\n")


def generated(purpose, tests, per_file=100):
    folder = WORK / purpose / f"generated-{tests}"
    if not (folder / "noxfile.py").exists():
        body = "".join(f"def test_{n}():\n    assert {n} + 1 > {n}\n\n\n" for n in range(per_file))
        files = {f"tests/test_{n}.py": body for n in range(tests // per_file)}
        write(folder, {**files, "pytest.ini": "[pytest]\ntestpaths = tests\n", "noxfile.py": NOXFILE})
    return folder


def layer_python(folder, layer="unit"):
    """The interpreter of a layer's virtualenv, installed if need be, to give a peer the same packages."""
    Command([*NOX, "-s", layer, "--install-only"], folder).run()
    return folder / ".nox" / layer / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def plain_session(folder, name, command):
    """A hand-written noxfile whose one session only runs ``command``; returns the nox command for it."""
    body = f"    session.run(*{list(map(str, command))!r}, *session.posargs, external=True)\n"
    write(
        folder, {f"{name}_nox.py": f"import nox\n\n\n@nox.session(python=False)\ndef unit(session):\n{body}"}
    )
    return [*NOX, "-f", f"{name}_nox.py", "-s", "unit"]
