"""Tiny wheels, and a build backend with no dependencies, so that installs need no index."""

import zipfile

#: For a project whose package is the folder ``shop``. Its wheel leaves out any file called unshipped.
BACKEND = r"""
import glob, os, tarfile, zipfile

def _wheel(folder, files):
    name, info = "shop-1-py3-none-any.whl", "shop-1.dist-info"
    with zipfile.ZipFile(os.path.join(folder, name), "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)
        wheel.writestr(info + "/METADATA", "Metadata-Version: 2.1\nName: shop\nVersion: 1\n")
        wheel.writestr(info + "/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(info + "/RECORD", "")
    return name

def build_wheel(folder, *args, **kwargs):
    return _wheel(folder, {p: open(p).read() for p in glob.glob("shop/*.py") if "unshipped" not in p})

def build_editable(folder, *args, **kwargs):
    return _wheel(folder, {"shop.pth": os.getcwd()})

def build_sdist(folder, *args, **kwargs):
    with tarfile.open(os.path.join(folder, "shop-1.tar.gz"), "w:gz") as sdist:
        for path in ["pyproject.toml", "backend.py", *glob.glob("shop/*.py")]:
            sdist.add(path, "shop-1/" + path)
    return "shop-1.tar.gz"
"""

PACKAGE = """
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]

[project]
name = "shop"
version = "1"
"""


def make_wheel(folder, name, version):
    """A wheel whose module holds ``VERSION``."""
    folder.mkdir(parents=True, exist_ok=True)
    info = f"{name}-{version}.dist-info"
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}.py", f"VERSION = {version}\n")
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")
