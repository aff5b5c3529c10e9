"""Seeded edits to published suites. Each that turns the full run red must turn `changed` red."""

import argparse
import ast
import random
import re
import statistics
import sys
from collections import Counter, defaultdict

from changed import Pair, bodies, insert
from suites import published

#: An edit can make a loop endless. Ending it counts as red.
_LIMIT = ["timeout", "--kill-after=20", "90"]
_ANY_STATUS = range(-64, 256)


def replace(source, node, text):
    lines = source.splitlines(keepends=True)
    start, end = (sum(map(len, lines[: line - 1])) for line in (node.lineno, node.end_lineno))
    return source[: start + node.col_offset] + text + source[end + node.end_col_offset :]


def other_values(nodes):
    """Each literal under these nodes, with another value of its type."""
    for node in (part for each in nodes if each for part in ast.walk(each)):
        if isinstance(node, ast.Constant) and isinstance(value := node.value, int | str | None):
            other = f"x{value}" if isinstance(value, str) else value + 1 if type(value) is int else not value
            yield node, repr(other).encode()


def edits_of(source):
    """The kind of each edit to a Python file, and a function that makes the new text."""

    def swap(kind, pairs):
        return [(kind, lambda pair=pair: replace(source, *pair)) for pair in pairs]

    def assigned(body):
        return other_values(node.value for node in body if isinstance(node, ast.Assign | ast.AnnAssign))

    tree = ast.parse(source)
    for body in bodies(source):
        yield "function body", lambda body=body: insert(source, body[0], b"return")
        yield from swap("function body", list(other_values(body))[:1])
    yield from swap("constant", assigned(tree.body))
    yield from swap("import", [(n, b"pass") for n in tree.body if isinstance(n, ast.Import | ast.ImportFrom)])
    for node in ast.walk(tree):
        if isinstance(node, ast.arguments):
            yield from swap("default", other_values([*node.defaults, *node.kw_defaults]))
        elif isinstance(node, ast.ClassDef):
            yield from swap("class body", assigned(node.body))
        yield from swap("decorator", [(n, b"(lambda f: f)") for n in getattr(node, "decorator_list", [])])


def draw(pair, count, seed, only):
    """As many of each kind as the project allows, with a double share of function bodies."""
    found = defaultdict(list)
    for path in pair.sources():
        found["deleted file"].append((path, lambda: None))
        for kind, make in edits_of(path.read_bytes()):
            found[kind].append((path, make))
    for path in sorted((pair.folder / "tests").rglob("*")):
        if path.is_file() and path.suffix not in (".py", ".pyc"):
            found["data file"].append((path, lambda path=path: b"?" + path.read_bytes()))
            found["deleted file"].append((path, lambda: None))
    generator, kinds = random.Random(seed), only or [*sorted(found), "function body"]
    for edits in found.values():
        generator.shuffle(edits)
    turns = (kind for _ in range(count) for kind in kinds if found[kind])
    return [(kind, *found[kind].pop()) for _, kind in zip(range(count), turns, strict=False)]


def is_red(command):
    """And the output."""
    command.args, command.codes = [*_LIMIT, *command.args], _ANY_STATUS
    codes = []
    output = command.run(lambda process: codes.append(process.wait()))[1]
    # pytest's 5 is for a run with no test, as when testmon selects none.
    return codes[0] not in (0, 5), output


def testmon_selected(output):
    found = re.search(r"collected (\d+) items?(?:.* / (\d+) selected)?", output)
    return int(found[2] or found[1]) if found else 0


def suite(name, options):
    pair = Pair(published(name, "mutations", fresh=True))
    total = pair.record()
    tally, shares, edits = (
        Counter(),
        defaultdict(list),
        draw(pair, options.edits, options.seed, options.kinds),
    )
    for kind, path, make in edits:
        source = path.read_bytes()
        pair.restore()
        pair.put(path, make())
        try:
            ours, our_output = is_red(pair.ours("-x", "--tb=no", "--workers", "1"))
            theirs, output = is_red(pair.testmon("-x", "--tb=no"))
            # Two reds need no third opinion: neither can then be a miss.
            full, full_output = (True, "") if ours and theirs else is_red(pair.pytest("-x", "--tb=no"))
            if full and not ours:  # A flaky or slow test can also turn it red.
                full, full_output = is_red(pair.pytest("-x", "--tb=no"))
        finally:
            pair.put(path, source)
        tally.update({"red": full, "changed": full and not ours, "testmon": full and not theirs})
        # An edit that breaks collection selects no number of tests.
        if not re.search("could not be collected|pytest refused", our_output):
            for group in {"all", kind} & {"all", "function body"}:
                shares[group].append((pair.ran() / total, testmon_selected(output) / total))
        print("." if ours else "o", end="", file=sys.stderr, flush=True)
        if full and not ours:
            print(f"  MISSED: {kind} in {path.relative_to(pair.folder)}\n{full_output[-600:]}", flush=True)
    print(
        f"{name}: {len(edits)} edits, {tally['red']} red; missed by changed {tally['changed']}, by testmon {tally['testmon']}"
    )
    for group, pairs in sorted(shares.items()):
        ours, theirs = map(statistics.median, zip(*pairs, strict=True))
        print(f"  median share selected, {group} edits: changed {ours:.1%}, testmon {theirs:.1%}", flush=True)
    return tally["changed"]


def main():
    parser = argparse.ArgumentParser("nox -s bench -- mutations", description=__doc__)
    parser.add_argument("--suites", nargs="+", default=["flask", "tomlkit", "marshmallow"], metavar="NAME")
    parser.add_argument("--edits", default=100, type=int, help="for each suite")
    parser.add_argument("--seed", default=1, type=int)
    parser.add_argument("--kinds", nargs="+", metavar="KIND", help="only these, such as 'function body'")
    options = parser.parse_args()
    return sum(suite(name, options) for name in options.suites)
