"""Reads the keys of TypeScript types, with tree-sitter."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from nox_layers.errors import UserError, nearest
from nox_layers.plugin.isolation.libraries import require

if TYPE_CHECKING:
    from tree_sitter import Node

_DECLARATIONS = ("interface_declaration", "type_alias_declaration")
_WRAPPERS = ("export_statement", "ambient_declaration", "statement_block", "expression_statement")
_NAMESPACES = ("internal_module", "module")
_SUFFIXES = (".ts", ".tsx", ".d.ts", "/index.ts", "/index.tsx", "/index.d.ts")
_SCALARS = ("literal_type", "template_literal_type", "function_type")
_DEEPEST = 50


@dataclass(frozen=True)
class Type:
    """A type as it is written, with what its names mean there."""

    node: Node
    module: Module
    arguments: dict[str, Type] = field(default_factory=dict)

    def inner(self) -> list[Type]:
        return [replace(self, node=node) for node in self.node.named_children if node.type != "comment"]

    def part(self, name: str) -> Type | None:
        node = self.node.child_by_field_name(name)
        return replace(self, node=node) if node else None

    def declarations(self) -> list[Type]:
        """What this name refers to, looked for from the innermost namespace outwards."""
        around: list[str] = []
        node = self.node
        while parent := node.parent:
            if (node := parent).type in _NAMESPACES:
                around.insert(0, _text(node.child_by_field_name("name")))
        names = (".".join([*around[:count], self.text]) for count in range(len(around), -1, -1))
        return next(filter(None, map(self.module.find, names)), [])

    @property
    def text(self) -> str:
        return _text(self.node)


@dataclass
class Object:
    #: For each key, whether it is required, and its type.
    keys: dict[str, tuple[bool, Type | None]] = field(default_factory=dict)
    #: It has an index signature, so any other key is fine.
    open: bool = False
    others: Type | None = None

    def type_of(self, key: str) -> Type | None:
        return self.keys[key][1] if key in self.keys else self.others

    @functools.cached_property
    def tags(self) -> dict[str, list[str]]:
        """The keys that take only certain values, which tell the members of a union apart."""
        return {key: allowed for key in self.keys if (allowed := literals(self.type_of(key)))}


@dataclass
class Array:
    item: Type


@dataclass
class Unknown:
    """A type whose keys we cannot tell."""

    text: str
    #: ``any`` and its like, which every value fits.
    anything: bool = False


Form = Object | Array | Unknown


class Module:
    def __init__(self, path: Path, source: bytes) -> None:
        for module in ("tree_sitter", "tree_sitter_typescript"):
            require("TypeScript parser", module)
        import tree_sitter
        import tree_sitter_typescript as grammars

        grammar = grammars.language_tsx() if path.suffix == ".tsx" else grammars.language_typescript()
        self.path = path
        self.declared: dict[str, list[Node]] = {}
        #: The module and the name there, for each name that is imported or exported again.
        self.imported: dict[str, tuple[str, str]] = {}
        self.starred: list[str] = []
        self._index(tree_sitter.Parser(tree_sitter.Language(grammar)).parse(source).root_node, "")

    def _index(self, parent: Node, prefix: str) -> None:
        for node in parent.named_children:
            name, source = node.child_by_field_name("name"), node.child_by_field_name("source")
            if node.type in _DECLARATIONS:
                self.declared.setdefault(prefix + _text(name), []).append(node)
            elif node.type in _NAMESPACES:
                self._index(node, f"{prefix}{_text(name)}.")
            elif source:
                specifiers = list(_specifiers(node))
                self.imported |= {alias: (_text(source), original) for original, alias in specifiers}
                self.starred += [_text(source)] if not specifiers and node.type == "export_statement" else []
            elif node.type in _WRAPPERS:
                self._index(node, prefix)

    def find(self, name: str, seen: tuple[Path, ...] = ()) -> list[Type]:
        """The declarations of a name, here or in the project's files that this one imports."""
        if name in self.declared:
            return [Type(node, self) for node in self.declared[name]]
        for source, original in (
            [self.imported[name]] if name in self.imported else [(s, name) for s in self.starred]
        ):
            path = None if self.path in seen else self._locate(source)
            if path and (found := read(path).find(original, (*seen, self.path))):
                return found
        return []

    def _locate(self, source: str) -> Path | None:
        source = source.removesuffix(".js").removesuffix(".ts")
        stems = [self.path.parent / source] if source.startswith(".") else []
        if source.startswith(("@/", "~/")):
            roots = [folder for folder in self.path.parents if (folder / "package.json").exists()]
            stems = [root / inside / source[2:] for root in roots[:1] for inside in ("src", "")]
        files = (Path(f"{stem}{suffix}") for stem in stems for suffix in _SUFFIXES)
        return next(filter(Path.is_file, files), None)


def read(path: Path) -> Module:
    try:
        source = path.read_bytes()
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    return _parse(path.resolve(), source)


_parse = functools.lru_cache(maxsize=64)(Module)


def named(path: Path, name: str) -> list[Form]:
    module = read(path)
    if not (declarations := module.find(name)):
        raise UserError(f"{path} has no interface or type {name!r}. {nearest(name, module.declared)}")
    return _declared(declarations, [], 0)


def forms(written: Type, depth: int = 0) -> list[Form]:
    """The objects and arrays that a type allows. A scalar allows none."""
    if depth > _DEEPEST:
        raise UserError(f"{written.module.path}: {written.text[:80]} refers to itself, or nests too deeply")
    inner = written.inner()
    match written.node.type:
        case "union_type" | "parenthesized_type" | "type_annotation" | "readonly_type" | "default_type":
            return [form for part in _flatten(written) for form in forms(part, depth + 1)]
        case "intersection_type":
            return functools.reduce(_intersect, (forms(part, depth + 1) for part in inner))
        case "array_type":
            return [Array(inner[0])]
        case "object_type" | "interface_body":
            return [_members(inner)]
        case "type_identifier" | "nested_type_identifier":
            return _reference(written, [], depth + 1)
        case "generic_type":
            return _reference(inner[0], inner[1].inner(), depth + 1)
        case "lookup_type" if keys := literals(inner[1]):
            owners = [form for form in forms(inner[0], depth + 1) if isinstance(form, Object)]
            if found := [entry for owner in owners for key in keys if (entry := owner.type_of(key))]:
                return [form for entry in found for form in forms(entry, depth + 1)]
        case "tuple_type":
            return [Unknown(written.text, True)]
        case "predefined_type":
            return [Unknown(written.text, True)] if written.text in ("any", "unknown", "object") else []
    return [] if written.node.type in _SCALARS else [Unknown(written.text)]


def _flatten(written: Type) -> list[Type]:
    """A union of many members is parsed as a deep tree."""
    parts, pending = [], written.inner()
    while pending:
        part = pending.pop()
        if part.node.type == "union_type":
            pending += part.inner()
        else:
            parts.append(part)
    return parts[::-1]


def _members(members: list[Type]) -> Object:
    found = Object()
    for member in members:
        if member.node.type == "property_signature" and (name := member.part("name")):
            optional = any(child.type == "?" for child in member.node.children)
            found.keys[name.text] = (not optional, member.part("type"))
        elif member.node.type == "index_signature":
            clause = member.inner()[0]
            keys = literals(clause.part("type")) if clause.node.type == "mapped_type_clause" else None
            value = member.part("type")
            if keys is None:
                found.open, found.others = True, value
            else:
                required = not (value and value.node.type == "opting_type_annotation")
                found.keys |= dict.fromkeys(keys, (required, value and value.inner()[0]))
    return found


def _reference(name: Type, arguments: list[Type], depth: int) -> list[Form]:
    if name.text in name.arguments:
        return forms(name.arguments[name.text], depth)
    if declarations := name.declarations():
        return _declared(declarations, arguments, depth)
    match name.text, arguments:
        case "Array" | "ReadonlyArray", [item]:
            return [Array(item)]
        case "Readonly" | "NonNullable", [base]:
            return forms(base, depth)
        case "Record", [keys, value]:
            listed = literals(keys)
            return [Object(dict.fromkeys(listed or (), (True, value)), listed is None, value)]
        case "Partial" | "Required" | "Pick" | "Omit", [base, *rest]:
            if (chosen := literals(rest[0]) if rest else []) is not None:
                return [_narrow(form, name.text, chosen) for form in forms(base, depth)]
    return [Unknown(name.text)]


def _narrow(form: Form, utility: str, chosen: list[str]) -> Form:
    if not isinstance(form, Object):
        return form
    keys = {
        key: ({"Partial": False, "Required": True}.get(utility, required), written)
        for key, (required, written) in form.keys.items()
        if (key in chosen) == (utility == "Pick")
    }
    return replace(form, keys=keys, open=form.open and utility != "Pick")


def _declared(declarations: list[Type], arguments: list[Type], depth: int) -> list[Form]:
    parts = []
    for declaration in declarations:
        if declaration.node.has_error:
            where = f"{declaration.module.path}:{declaration.node.start_point[0] + 1}"
            raise UserError(f"{where}: this declaration has a syntax error")
        listed = declaration.part("type_parameters")
        bound = {}
        for index, parameter in enumerate(listed.inner() if listed else []):
            if value := arguments[index] if index < len(arguments) else parameter.part("value"):
                bound[parameter.inner()[0].text] = value
        for part in replace(declaration, arguments=bound).inner()[2 if listed else 1 :]:
            bases = part.inner() if part.node.type == "extends_type_clause" else [part]
            parts += [forms(base, depth + 1) for base in bases]
    return functools.reduce(_intersect, parts)


def _intersect(lefts: list[Form], rights: list[Form]) -> list[Form]:
    return [_join(left, right) for left in lefts for right in rights]


def _join(left: Form, right: Form) -> Form:
    if isinstance(left, Object) and isinstance(right, Object):
        return Object(left.keys | right.keys, left.open or right.open, right.others or left.others)
    return right if isinstance(left, Object) else left


def literals(written: Type | None, depth: int = 0) -> list[str] | None:
    """The strings of a type such as ``"a" | "b"``, or ``None`` for any other type."""
    if written is None or depth > _DEEPEST:
        return None
    if written.node.type == "literal_type":
        return [written.text]
    if written.node.type in ("union_type", "type_annotation"):
        parts = [literals(part, depth + 1) for part in _flatten(written)]
        return None if None in parts else [key for part in parts for key in part or ()]
    alias = written.declarations() if written.node.type == "type_identifier" else []
    return literals(alias[0].part("value"), depth + 1) if alias else None


def _specifiers(node: Node) -> Iterator[tuple[str, str]]:
    for child in node.named_children:
        if child.type in ("import_specifier", "export_specifier"):
            name = child.child_by_field_name("name")
            yield _text(name), _text(child.child_by_field_name("alias") or name)
        else:
            yield from _specifiers(child)


def _text(node: Node | None) -> str:
    return ((node and node.text) or b"").decode(errors="replace").strip("'\"")
