"""Holds the manual to the code."""

import json
import re
import tomllib

import pytest

from manual import PAGES, ROOT, examples
from nox_layers.commands.schema import schema
from nox_layers.kinds import Kinds
from nox_layers.project import open_project

CONFIGURATIONS = [
    pytest.param(text, id=f"{page.name}-{number}")
    for page in PAGES
    for number, text in enumerate(examples(page, "toml"), 1)
    if "[tool.nox-layers" in text and page.name != "extending.md"
]


@pytest.mark.parametrize("text", CONFIGURATIONS)
def test_each_example_of_configuration_loads(project, text):
    section = tomllib.loads(text)["tool"]["nox-layers"]
    for layer in [section, *section.get("layers", {}).values()]:
        folder = project.root / layer.get("cwd", ".")
        for path in [".", *layer.get("paths", []), *layer.get("requirements", [])]:
            (folder / path).mkdir(parents=True, exist_ok=True)
    loaded = open_project(project.write({"pyproject.toml": text}).root, Kinds())
    assert set(section.get("layers", {})) <= set(loaded.layers)


def test_the_reference_lists_every_key_and_no_other():
    def keys(node):
        if isinstance(node, dict):
            yield from node.get("properties", {})
        for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else []:
            yield from keys(child)

    reference = (ROOT / "docs/configuration.md").read_text(encoding="utf-8")
    listed = {
        name.rpartition(".")[2] for name in re.findall(r"^\| `([a-z][\w.-]*)` \|", reference, re.MULTILINE)
    }
    assert listed == set(keys(schema()))


def test_the_published_schema_is_the_models():
    published = json.loads((ROOT / "docs/schema.json").read_bytes())
    assert published == schema(), "run: nox-layers schema > docs/schema.json"
