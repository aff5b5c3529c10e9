"""The shapes of what we read from other tools' tables in pyproject.toml, checked once for every reader."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import msgspec

from nox_layers.config.validation import convert

_Texts = list[str]
_Table = dict[str, Any]
_Path = Annotated[str, msgspec.Meta(pattern=r"^[^\0]+$")]
_POETRY = (
    "tool.poetry.dependencies.*",
    "tool.poetry.dev-dependencies.*",
    "tool.poetry.group.*.dependencies.*",
)
_SHAPES: dict[Any, list[str]] = {
    str: ["project.requires-python", *(f"{entry}.python" for entry in _POETRY)],
    _Path: [f"{entry}.path" for entry in ("tool.uv.sources.*", *_POETRY)],
    list[_Path]: ["tool.uv.workspace.members", "tool.uv.workspace.exclude", "tool.uv.find-links"],
    _Table: ["tool.hatch.envs.*", "tool.poetry.group.*"],
    _Texts: [
        "project.dependencies",
        "project.dynamic",
        "project.optional-dependencies.*",
        "tool.hatch.envs.*.dependencies",
        "tool.hatch.envs.*.dependency-groups",
        "tool.hatch.envs.*.extra-dependencies",
        "tool.hatch.envs.*.features",
        "tool.pdm.dev-dependencies.*",
        "tool.poetry.extras.*",
        "tool.uv.dev-dependencies",
        *(f"{entry}.extras" for entry in _POETRY),
    ],
    list[str | dict[str, str]]: ["dependency-groups.*"],
    str | _Texts: [
        "tool.uv.default-groups",
        *(f"tool.pytest{part}.{key}" for part in ("", ".ini_options") for key in ("markers", "testpaths")),
    ],
    str | list[Any] | _Table: [
        f"tool.tox.env_run_base.{key}" for key in ("deps", "extras", "dependency_groups")
    ],
}


def check_shapes(file: Path, data: _Table) -> None:
    for shape, patterns in _SHAPES.items():
        for pattern in patterns:
            for where, value in _find(data, pattern.split("."), ""):
                convert(file, where, value, shape)


def _find(data: Any, keys: list[str], where: str) -> Iterator[tuple[str, Any]]:
    if not keys:
        yield where.removeprefix("."), data
        return
    # A dependency may be one table, or a list of them.
    for table in data if isinstance(data, list) else [data]:
        for key, value in table.items() if isinstance(table, dict) else ():
            if keys[0] in ("*", key):
                yield from _find(value, keys[1:], f"{where}.{key}")
