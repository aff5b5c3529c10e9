"""`nox -s coverage` beside pytest-cov, with each project's own settings and the same packages."""

import argparse
import os
import statistics
from xml.etree import ElementTree

from measure import NOX, Command, compare, uv
from suites import FIVE, layer_python, published

REPORTS = ["--cov-report=term", "--cov-report=html:.nox/peer/html", "--cov-report=xml:.nox/peer/coverage.xml"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=FIVE[:4], help="names, or paths; networkx takes minutes")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    ratios, differences = {}, []
    for name in options.suites:
        folder = published(name, "coverage")
        python = layer_python(folder)
        # Beside the virtualenv, so that we neither load the peer nor reinstall to be rid of it.
        peer = folder / ".nox" / "peer" / "packages"
        uv("pip", "install", "--python", python, "--target", peer, "--no-deps", "coverage", "pytest-cov")
        env = {"PYTHONPATH": str(peer), "COVERAGE_FILE": str(peer.with_name("data"))}
        if not list(python.parent.parent.glob("**/site-packages/xdist")):
            uv(
                "pip",
                "install",
                "--python",
                python,
                "--target",
                peer.with_name("xdist"),
                "--no-deps",
                "pytest-xdist",
                "execnet",
            )
        with_xdist = env | {"PYTHONPATH": os.pathsep.join([str(peer), str(peer.with_name("xdist"))])}
        pytest = [python.with_name("pytest"), "--cov"]
        # A suite with a failure of its own is timed all the same.
        commands = {
            "nox -s coverage": Command(
                [*NOX, "-s", "coverage", "--", "unit", "--workers", "auto"], folder, codes=(0, 1)
            ),
            "pytest-cov, xdist": Command([*pytest, *REPORTS, "-n", "auto"], folder, with_xdist, codes=(0, 1)),
            "pytest-cov, table only": Command(pytest, folder, env, codes=(0, 1)),
            "pytest-cov": Command([*pytest, *REPORTS], folder, env, codes=(0, 1)),
        }
        ours, *theirs = compare(name, commands, rounds=options.rounds, memory=False).items()
        for peer_name, timing in theirs:
            ratios.setdefault(peer_name, []).append(timing.seconds / ours[1].seconds)
        differences += _differences(folder)
    for peer_name, each in ratios.items():
        print(f"geometric mean against {peer_name}: {statistics.geometric_mean(each):.2f} times as fast")
    return bool(differences)


def _differences(folder):
    totals = []
    for file in (folder / ".nox/layers/coverage/coverage.xml", folder / ".nox/peer/coverage.xml"):
        root = ElementTree.parse(file).getroot()
        totals.append(
            {
                kind: (int(root.get(f"{kind}-covered")), int(root.get(f"{kind}-valid")))
                for kind in ("lines", "branches")
            }
        )
    ours, theirs = totals
    print(f"  totals: {'identical, ' + str(ours) if ours == theirs else f'ours {ours}, theirs {theirs}'}")
    # We may see more run, in children; never less, and never another set of statements.
    return [kind for kind in ours if ours[kind][0] < theirs[kind][0] or ours[kind][1] != theirs[kind][1]]
