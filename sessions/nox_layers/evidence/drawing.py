"""Lays out a graph for the page: a node to a row, with each edge as an arc beside them."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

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


def draw(captions: Mapping[str, str], edges: Iterable[tuple[str, str, str]]) -> Drawing:
    """``edges`` are two names and what joins them."""
    nodes = {
        name: Node(name, caption, row * _ROW + _ROW // 2)
        for row, (name, caption) in enumerate(captions.items())
    }
    height = len(nodes) * _ROW
    reach = min(_REACH, height // 2)
    x, arcs = reach + 10, []
    for source, target, why in edges:
        start, end = nodes[source].y, nodes[target].y
        bend = x - round(16 + reach * abs(end - start) / height)
        arcs.append(
            Edge(f"{source} → {target}: {why}", f"M{x - 7} {start}C{bend} {start} {bend} {end} {x - 8} {end}")
        )
    return Drawing(list(nodes.values()), arcs, x, height)
