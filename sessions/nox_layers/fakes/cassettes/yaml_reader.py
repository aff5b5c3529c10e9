"""Builds plain data from the YAML parser's events.

``yaml.load`` takes several times the time and memory, crashes in C on deep nesting, and lets a few aliases
stand for gigabytes.
"""

from __future__ import annotations

from typing import Any

import yaml

from nox_layers.fakes.cassettes.messages import MOST_BYTES

MOST_DEPTH = 100

_TAG = "tag:yaml.org,2002:"
_TEXT_TAGS = {_TAG + name for name in ("str", "python/str", "python/unicode", "value")}
_PLAIN_TAGS = {None, *(_TAG + name for name in ("map", "seq", "python/tuple"))}
#: The objects that vcrpy writes for a request's body, each with the field that holds the content.
_BODY_TAGS = {
    _TAG + "python/object/new:_io.BytesIO": "state",
    _TAG + "python/object/apply:builtins.iter": "args",
}
_MERGE = object()


def read_yaml(text: bytes) -> object:
    loader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)(text)
    items: list[Any] = []
    #: For each open collection: its first event, the size before it, and its parent's items.
    opened: list[tuple[Any, int, list[Any]]] = []
    anchors: dict[str, tuple[object, int]] = {}
    size = 0
    while event := loader.get_event():
        before = size
        if isinstance(event, yaml.ScalarEvent):
            value = _scalar(loader, event)
            size += len(event.value) + 1
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event, size, items))
            items, size = [], size + 1
            if len(opened) > MOST_DEPTH:
                raise ValueError(f"it nests deeper than the limit of {MOST_DEPTH}")
            continue
        elif isinstance(event, yaml.CollectionEndEvent):
            children, (event, before, items) = items, opened.pop()
            value = _collection(event, children)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise ValueError(f"the alias *{event.anchor} has no anchor before it")
            value, length = anchors[event.anchor]
            if (size := size + length) > MOST_BYTES:
                raise ValueError(f"its aliases expand past the limit of {MOST_BYTES >> 20} MiB")
        else:
            continue
        if event.anchor:
            anchors[event.anchor] = value, size - before
        items.append(value)
    return items[0] if len(items) == 1 else None


def _scalar(loader: Any, event: yaml.ScalarEvent) -> object:
    tag = (
        event.tag
        if event.tag not in (None, "!")
        else loader.resolve(yaml.ScalarNode, event.value, event.implicit)
    )
    if tag in _TEXT_TAGS:
        return event.value
    if tag == _TAG + "merge":
        return _MERGE
    return loader.construct_document(yaml.ScalarNode(str(tag), event.value))


def _collection(start: yaml.CollectionStartEvent, items: list[Any]) -> object:
    value: Any = items
    if isinstance(start, yaml.MappingStartEvent):
        value = dict(zip(items[::2], items[1::2], strict=True))
        merged = value.pop(_MERGE, [])
        for defaults in merged if isinstance(merged, list) else [merged]:
            value = {**defaults, **value}
    if start.tag in _PLAIN_TAGS:
        return value
    if start.tag not in _BODY_TAGS:
        raise ValueError(f"it holds a Python object, {start.tag}")
    content = (value if isinstance(value, list) else value[_BODY_TAGS[start.tag]])[0]
    return iter(content) if isinstance(content, list) else content
