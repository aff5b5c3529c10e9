"""A warm ``nox -s unit`` against plain nox running the better of serial pytest and xdist."""

import argparse
import json
import statistics

from measure import NOX, Command, compare
from suites import FIVE, generated, layer_python, plain_session, published

from nox_layers.system.sizing import usable_cpus

#: Not used for tuning: about a second; tens of thousands of tiny tests; a few large unittest files.
OTHERS = ("marshmallow", "packaging", "more-itertools")
SLOW = ("networkx", "packaging", "more-itertools")
FLOOR = 1.5


def measure(name, rounds):
    """Our speed as a multiple of the best peer's, and whether we used less memory than xdist."""
    folder = generated("workers", int(name)) if name.isdigit() else published(name, "workers")
    pytest = layer_python(folder).with_name("pytest")

    def plain(label, *args):
        return Command(plain_session(folder, label, [pytest, *args]), folder, codes=(0, 1))

    # A suite with a failing test never earns trust, and would be run twice.
    ours = Command([*NOX, "-s", "unit", "--", "--workers", "auto"], folder, codes=(0, 1))
    commands = {
        "nox-layers": ours,
        "pytest": plain("serial"),
        "xdist": plain("xdist", "-n", str(usable_cpus()), "--dist", "worksteal"),
    }
    timings = compare(folder.name, commands, rounds=1 if name in SLOW else rounds)
    layer = json.loads((folder / ".nox/layers/report.json").read_bytes())["layers"][0]
    start = statistics.median(plain("collect", "--collect-only", "-qq").run()[0] for _ in range(3))
    limit = start + (timings["pytest"].seconds - start) / usable_cpus()
    seconds, how = timings["nox-layers"].seconds, layer["details"]["workers"]
    print(f"  {layer['status']}: {sum(layer['counts'].values())} tests, {how['mode']} x{how['count']}")
    print(f"  pytest's start-up and collection ({start:.3f} s) plus its tests over the cores: {limit:.3f} s;")
    print(f"  we take {seconds / limit:.2f} times that", flush=True)
    best = min(timings["pytest"].seconds, timings["xdist"].seconds)
    return best / seconds, timings["nox-layers"].memory < timings["xdist"].memory


def main():
    parser = argparse.ArgumentParser("nox -s bench -- workers", description=__doc__)
    parser.add_argument("--suites", nargs="+", metavar="NAME_PATH_OR_NUMBER_OF_TESTS")
    parser.add_argument("--all", action="store_true", help=f"add {', '.join(SLOW)}, which take minutes")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    names = options.suites or [name for name in (*FIVE, *OTHERS) if options.all or name not in SLOW]
    results = {name: measure(name, options.rounds) for name in names}
    print("Speed as a multiple of the best peer's")
    for name, (speed, is_leaner) in results.items():
        print(f"  {name:24}{speed:6.2f}{'' if is_leaner else '  with more memory than xdist'}")
    mean = statistics.geometric_mean(speed for speed, _ in results.values())
    print(f"  {'geometric mean':24}{mean:6.2f}  (the goal is 2, the floor {FLOOR})")
    return mean < FLOOR or any(speed < 1 or not is_leaner for speed, is_leaner in results.values())
