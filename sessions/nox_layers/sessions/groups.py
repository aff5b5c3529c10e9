"""``nox -s groups -- list | graph | check | link``."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nox_layers.errors import UserError
from nox_layers.impact import test_repository
from nox_layers.impact.checking import check, trace_misses
from nox_layers.impact.groups import Groups
from nox_layers.sessions.call import Call
from nox_layers.terminal import say
from nox_layers.words import count


def run(call: Call) -> None:
    parser = call.parser()
    actions = parser.add_subparsers(dest="action")
    actions.add_parser("list", help="each group with its patterns (the default)")
    graph = actions.add_parser("graph", help="the map from sources to tests")
    graph.add_argument("--format", choices=["dot", "json", "mermaid"], default="dot", type=str.lower)
    checking = actions.add_parser("check", help="find what the map has missed")
    checking.add_argument(
        "--base", metavar="REF", help="also enforce require-tests against this git revision"
    )
    link = actions.add_parser("link", help="give another worktree its own worktree of the tests")
    link.add_argument("path", metavar="PATH")
    options, groups = parser.parse_args(call.args), Groups(call.project)
    if options.action == "link":
        worktree = Path(os.path.abspath(call.project.root / os.path.expanduser(options.path)))
        say(test_repository.link(call.project.root, worktree))
    elif options.action == "check":
        _check(groups, options.base)
    elif options.action == "graph":
        data = groups.graph()
        drawn = {"dot": _dot, "mermaid": _mermaid}.get(options.format)
        print("\n".join(drawn(data)) if drawn else json.dumps(data, indent=2))
    else:
        print("\n".join(_list(groups.graph())))


def _check(groups: Groups, base: str | None) -> None:
    test_repository.check_branches(groups.project.root)
    problems = check(groups, base)
    for line in [*problems, *(f"note: {miss}" for miss in trace_misses(groups))]:
        print(line, flush=True)
    if problems:
        raise UserError(f"the groups have {count(len(problems), 'problem')}")
    sizes = count(len(groups.project.groups), "group"), count(len(groups.test_files), "test file")
    print(f"{' and '.join(sizes)} checked")


def _list(graph: dict[str, Any]) -> Iterator[str]:
    if not graph["groups"]:
        yield "there are no groups: add a [tool.nox-layers.groups.NAME] table to pyproject.toml"
    for group in graph["groups"]:
        sizes = [count(len(group[f"{kind}_files"]), f"{kind} file") for kind in ("source", "test")]
        yield f"{group['name']}  {', '.join(sizes)}{', requires tests' if group['require_tests'] else ''}"
        yield from (f"    {key:8}{', '.join(group[key])}" for key in ("sources", "tests") if group[key])


def _edges(graph: dict[str, Any]) -> tuple[dict[tuple[str, str], str], list[tuple[str, str]]]:
    """Source patterns point at groups, and groups at test files. Ids are ours, so any name is safe."""
    ids: dict[tuple[str, str], str] = {}

    def node(kind: str, label: str) -> str:
        return ids.setdefault((kind, label), f"{kind}{len(ids)}")

    edges = []
    for group in graph["groups"]:
        middle = node("group", group["name"])
        edges += [(node("source", pattern), middle) for pattern in group["sources"]]
        edges += [(middle, node("test", file)) for file in group["test_files"]]
    return ids, edges


def _dot(graph: dict[str, Any]) -> Iterator[str]:
    ids, edges = _edges(graph)
    shapes = {"source": "folder", "group": "ellipse", "test": "note"}
    yield "digraph groups {\n  rankdir=LR;"
    for (kind, label), name in ids.items():
        yield f"  {name} [label={json.dumps(label, ensure_ascii=False)}, shape={shapes[kind]}];"
    yield from (f"  {start} -> {end};" for start, end in edges)
    yield "}"


def _mermaid(graph: dict[str, Any]) -> Iterator[str]:
    ids, edges = _edges(graph)
    yield "flowchart LR"
    for (kind, label), name in ids.items():
        text = "".join(c if c.isalnum() or c in " ./_-" else f"#{ord(c)};" for c in label)
        yield f'  {name}(["{text}"])' if kind == "group" else f'  {name}["{text}"]'
    yield from (f"  {start} --> {end}" for start, end in edges)
