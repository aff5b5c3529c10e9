"""Adds to pyproject.toml, keeping its comments, order and line ends."""

import codecs
from pathlib import Path
from typing import Any

import tomlkit

from nox_layers.config.reading import read_text
from nox_layers.system.files import write_atomically


def add_to_layers(file: Path, tables: dict[str, dict[str, Any]]) -> bool:
    """Give each layer the keys that it lacks. Returns whether the file changed."""
    before = read_text(file)
    document = tomlkit.parse(before)
    for name, keys in tables.items():
        table: Any = document
        for key in ("tool", "nox-layers", "layers", name):
            if key not in table:
                inline = isinstance(table, tomlkit.items.InlineTable)
                table[key] = tomlkit.inline_table() if inline else tomlkit.table(is_super_table=key != name)
            table = table[key]
        table.update({key: value for key, value in keys.items() if key not in table})
    text = tomlkit.dumps(document)
    if text == before:
        return False
    target = file.resolve()
    raw = target.read_bytes() if target.exists() else b""
    data = text.replace("\n", "\r\n" if b"\r\n" in raw else "\n").encode()
    mode = target.stat().st_mode if raw else None
    write_atomically(target, codecs.BOM_UTF8 * raw.startswith(codecs.BOM_UTF8) + data)
    if mode:
        target.chmod(mode)
    return True
