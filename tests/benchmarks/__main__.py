"""Runs the named benchmarks, or all of them: ``nox -s bench -- core workers``."""

import importlib
import sys
from pathlib import Path

HERE = Path(__file__).parent
TOPICS = sorted(
    path.stem for path in HERE.glob("[!_]*.py") if "\ndef main(" in path.read_text(encoding="utf-8")
)
sys.path.append(str(HERE.parent))


def run(args):
    """Arguments from the first option on are the topic's own."""
    names = next((args[:i] for i, arg in enumerate(args) if arg not in TOPICS), args)
    if args and not names:
        sys.exit(f"usage: nox -s bench -- [TOPIC ...] [a topic's options]\ntopics: {', '.join(TOPICS)}")
    failed = False
    for name in names or TOPICS:
        print(f"\n== {name}", flush=True)
        sys.argv = [name, *args[len(names) :]]
        failed |= bool(importlib.import_module(name).main())
    return failed


if __name__ == "__main__":
    sys.exit(run(sys.argv[1:]))
