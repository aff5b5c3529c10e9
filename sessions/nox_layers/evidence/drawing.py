"""Lays out the groups for the page: one to a row, with an arc between two that share files."""

from typing import Any, NamedTuple

from nox_layers.words import count

_ROW, _REACH = 40, 130


class Node(NamedTuple):
    name: str
    caption: str
    y: int


class Edge(NamedTuple):
    title: str
    #: An SVG path.
    path: str


class Drawing(NamedTuple):
    nodes: list[Node]
    edges: list[Edge]
    #: Where the nodes stand; the arcs are to their left.
    x: int
    height: int


def draw_groups(graph: dict[str, Any]) -> Drawing:
    """``graph`` is what ``groups graph --format json`` prints."""
    nodes = {
        group["name"]: Node(group["name"], _files(group), row * _ROW + _ROW // 2)
        for row, group in enumerate(graph["groups"])
    }
    height = len(nodes) * _ROW
    reach = min(_REACH, height // 2) if graph["overlaps"] else 0
    x, arcs = reach + 20, []
    for overlap in graph["overlaps"]:
        first, second = (nodes[name] for name in overlap["groups"])
        bend = x - round(20 + reach * abs(second.y - first.y) / height)
        path = f"M{x} {first.y}C{bend} {first.y} {bend} {second.y} {x} {second.y}"
        arcs.append(Edge(f"{first.name} and {second.name} share {_files(overlap)}", path))
    return Drawing(list(nodes.values()), arcs, x, height)


def _files(part: dict[str, Any]) -> str:
    counts = {kind: len(part[f"{kind}_files"]) for kind in ("source", "test")}
    listed = [count(number, f"{kind} file") for kind, number in counts.items() if number]
    return ", ".join(listed) or "no file"
