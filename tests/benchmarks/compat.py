"""Runs published suites under plain pytest and under nox-layers, and compares them test by test."""

import argparse
import json
import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

from measure import WORK, Command, uv
from suites import FIVE, layer_python, published

ROOT = Path(__file__).parents[2]
MODES = {
    "default": [],
    "one": ["--workers", "1"],
    "fork": ["--workers", "2"],
    "spawn": ["--workers", "2", "--spawn"],
}


def install(source):
    """nox-layers as a user gets it, outside the checkout. Returns its nox."""
    venv = WORK / "compat" / f"from-{source}"
    shutil.rmtree(venv, ignore_errors=True)
    uv("venv", "--python", sys.executable, venv)
    requirement = f"nox-layers @ git+{ROOT.as_uri()}"
    if source == "wheel":
        uv("build", "--out-dir", venv / "dist", ROOT)
        requirement = next(venv.glob("dist/*.whl"))
    uv("pip", "install", "--python", venv, requirement)
    return shutil.which("nox", path=venv / ("Scripts" if sys.platform == "win32" else "bin"))


def outcomes(command, folder):
    junit = folder.parent / f"{folder.name}.xml"
    junit.unlink(missing_ok=True)
    Command([*command, f"--junitxml={junit}"], folder, codes=(0, 1, 5)).run()
    return {
        f"{case.get('classname')}::{case.get('name')}": sorted(
            {child.tag for child in case} & {"failure", "error", "skipped"}
        )
        for case in ElementTree.parse(junit).iter("testcase")
    }


def main():
    parser = argparse.ArgumentParser("nox -s compat --", description=__doc__)
    parser.add_argument("--suites", nargs="+", default=[*FIVE, "rich"], metavar="NAME_OR_PATH")
    parser.add_argument("--modes", nargs="+", default=["one", "fork", "spawn"], choices=MODES)
    parser.add_argument("--sources", nargs="+", default=["wheel", "git"], choices=["wheel", "git"])
    options = parser.parse_args()
    noxes = {source: install(source) for source in options.sources}
    differing = 0
    for name in options.suites:
        folder = published(name, "compat")
        expected = outcomes([layer_python(folder).with_name("pytest")], folder)
        # Every mode from the first source, and the first mode from the others.
        runs = [
            (source, mode)
            for source in noxes
            for mode in options.modes
            if mode == options.modes[0] or source == options.sources[0]
        ]
        for source, mode in runs:
            actual = outcomes([noxes[source], "-s", "unit", "--", *MODES[mode]], folder)
            layer = json.loads((folder / ".nox/layers/report.json").read_bytes())["layers"][0]
            different = sorted(test for test in expected | actual if expected.get(test) != actual.get(test))
            ran_as = layer["details"].get("workers", {}).get("mode", "one")
            print(
                f"{folder.name:12}{source:6}{mode:8}ran as {ran_as:6}{layer['status']:8}",
                f"{len(expected):6} tests, {len(different)} differ",
                flush=True,
            )
            for test in different[:10]:
                print(f"    {test}: pytest {expected.get(test, 'absent')}, ours {actual.get(test, 'absent')}")
            red = not expected or any({"failure", "error"} & set(tags) for tags in expected.values())
            differing += len(different) + (red == (layer["status"] == "passed"))
    return differing
