"""``nox-layers schema``: the JSON Schema of [tool.nox-layers], made from the configuration's model."""

import argparse
import json
from typing import Any

import msgspec

from nox_layers.config.loading import NOT_DEFAULTS
from nox_layers.config.model import Group, LayerKeys
from nox_layers.kinds import Kinds
from nox_layers.project import Vocabulary


def main(args: list[str]) -> int:
    argparse.ArgumentParser("nox-layers schema", description="Print the JSON Schema for editors.").parse_args(
        args
    )
    print(json.dumps(schema(), indent=2))
    return 0


def schema() -> dict[str, Any]:
    kinds = Kinds()
    tables = list(dict.fromkeys([LayerKeys, *Vocabulary(kinds).tables(kinds)]))
    (group, *references), definitions = msgspec.json.schema_components([Group, *tables])
    keys: dict[str, Any] = {}
    for reference in references:
        for key, value in definitions.pop(reference["$ref"].rpartition("/")[2])["properties"].items():
            # Two kinds may each have a key of one name.
            keys[key] = value if keys.get(key, value) == value else {"anyOf": [keys[key], value]}

    def closed(properties: dict[str, Any]) -> dict[str, Any]:
        return {"type": "object", "properties": properties, "additionalProperties": False}

    def named(value: dict[str, Any]) -> dict[str, Any]:
        return {"type": "object", "additionalProperties": value}

    defaults = {key: {"$ref": f"#/$defs/Layer/properties/{key}"} for key in keys if key not in NOT_DEFAULTS}
    own = {
        "layers": named({"$ref": "#/$defs/Layer"}),
        "meta": named({"type": "array", "items": {"type": "string"}}),
        "groups": named(group),
    }
    whole = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "tool.nox-layers",
        **closed(defaults | own),
        "$defs": {"Layer": closed(keys), **definitions},
    }
    return dict(_without_null(whole))


def _without_null(node: Any) -> Any:
    """TOML has no null: a key that may be ``None`` is one that may be left out."""
    if isinstance(node, list):
        return [_without_null(item) for item in node if item != {"type": "null"}]
    if not isinstance(node, dict):
        return node
    node = {key: _without_null(value) for key, value in node.items() if value is not None}
    return node.pop("anyOf")[0] | node if len(node.get("anyOf", [])) == 1 else node
