"""The project as we see it, once configuration has overridden what was found."""

from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec

SECTION = "tool.nox-layers"
Platform = Literal["linux", "macos", "windows"]
Command = list[str]


class Table(msgspec.Struct, rename="kebab", kw_only=True, frozen=True, forbid_unknown_fields=True):
    """A table of pyproject.toml. Raise ``ValueError`` in ``__post_init__`` to refuse a value."""


T = TypeVar("T", bound=Table)


def any_of(needs: list[str | list[str]]) -> list[list[str]]:
    """Each of ``needs-env`` as the names that would meet it."""
    return [[need] if isinstance(need, str) else need for need in needs]


class MatrixEntry(Table, frozen=True):
    packages: list[str] = []
    env: dict[str, str] = {}


class LayerKeys(Table, frozen=True):
    """The keys that every layer has. Steps and kinds add their own."""

    kind: str | None = None
    description: str | None = None
    cwd: str = "."
    paths: list[str] = []
    marker: str | None = None
    exclude: list[str] = []
    args: list[str] = []
    command: Command | None = None
    build: list[Command] = []
    env: dict[str, str] = {}
    services: list[str] = []
    tags: list[str] = []

    dependency_groups: list[str] | None = None
    extras: list[str] | None = None
    requirements: list[str] | None = None
    packages: list[str] = []
    install: Literal["editable", "wheel", "none"] | None = None
    lock: bool = True
    python: str | list[str] | None = None
    matrix: dict[str, MatrixEntry] = {}

    needs_env: list[str | list[str]] = []
    needs_tools: list[str] = []
    platforms: list[Platform] = []
    manual: bool = False
    paid: bool = False
    optional: bool = False

    budget: str | float | None = None
    timeout: str | float | None = None

    ci_platforms: list[Platform] = []
    ci_shards: Annotated[int, msgspec.Meta(ge=1, le=256)] = 1
    ci_apt: list[str] = []


class Layer(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    keys: LayerKeys
    #: The absolute ``cwd``.
    folder: Path
    #: The keys that belong to steps and kinds, already validated.
    other_keys: dict[str, Any] = {}
    #: Takes the tests in its folder that no layer claims.
    catch_all: bool = False
    #: A check layer judges the code without running tests.
    is_check: bool = False
    configured: bool = False

    @property
    def kinds(self) -> list[str]:
        """Its services, then its own kind: the order in which they start."""
        names = [name for name in self.keys.services if name != self.keys.kind]
        return [*names, self.keys.kind] if self.keys.kind else names

    @property
    def needed_variables(self) -> list[str]:
        """Every name in ``needs-env``."""
        return [name for names in any_of(self.keys.needs_env) for name in names]

    @property
    def manual(self) -> bool:
        return self.keys.manual or self.keys.paid

    @property
    def runs_pytest(self) -> bool:
        return self.keys.command is None and not self.is_check

    def options(self, table: type[T]) -> T:
        """The keys that a step or kind declared in ``table``."""
        mine = {key: self.other_keys[key] for key in table.__struct_encode_fields__ if key in self.other_keys}
        return msgspec.convert(mine, table)


class Group(Table, frozen=True):
    sources: list[str] = []
    tests: list[str] = []
    require_tests: bool = False


class Project(msgspec.Struct, frozen=True, kw_only=True):
    root: Path
    layers: dict[str, Layer]
    #: Only the configured meta-sessions; ``plan.selection`` knows the built-in ones.
    meta: dict[str, list[str]] = {}
    groups: dict[str, Group] = {}
    #: The keys of [tool.nox-layers], which are defaults for every layer.
    defaults: dict[str, Any] = {}

    @property
    def output(self) -> Path:
        return self.root / ".nox" / "layers"
