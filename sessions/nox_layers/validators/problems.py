"""What a validator finds, and how it reads the files that it judges."""

from pathlib import Path
from typing import NamedTuple

import yaml

MAX_BYTES = 5_000_000
_TOO_DEEP = "the YAML is nested too deeply: flatten it"


class Problem(NamedTuple):
    line: int
    text: str


class Malformed(Exception):
    """A file that cannot be judged any further."""

    def __init__(self, line: int, text: str) -> None:
        self.problem = Problem(line, text)


def read_text(file: Path) -> str:
    try:
        if file.stat().st_size > MAX_BYTES:
            raise Malformed(1, f"larger than {MAX_BYTES // 1_000_000} MB: split it, or add it to `exclude`")
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise Malformed(
            error.object.count(b"\n", 0, error.start) + 1, "not UTF-8: save it as UTF-8"
        ) from None
    except OSError as error:
        raise Malformed(1, f"cannot be read: {error.strerror}") from None


class _Composer(yaml.composer.Composer, yaml.resolver.Resolver):
    """libyaml parses many times as fast, but its own composer crashes on deep nesting."""

    def __init__(self, text: str) -> None:
        yaml.composer.Composer.__init__(self)
        yaml.resolver.Resolver.__init__(self)
        parser = getattr(yaml, "CSafeLoader", yaml.SafeLoader)(text)
        self.check_event, self.peek_event = parser.check_event, parser.peek_event
        self.get_event = parser.get_event


def parse_yaml(text: str, first_line: int = 1) -> yaml.Node | None:
    """The nodes, which know their lines. Aliases are not expanded, so they cannot exhaust memory."""
    try:
        node: yaml.Node | None = _Composer(text).get_single_node()
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in str(error.problem):  # Newer releases of libyaml have a limit of their own.
            raise Malformed(first_line, _TOO_DEEP) from None
        line = error.problem_mark.line if error.problem_mark else 0
        context = f" {error.context}" if error.context else ""
        raise Malformed(first_line + line, f"not valid YAML: {error.problem}{context}") from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position)
        raise Malformed(first_line + line, f"not valid YAML: {error.reason}") from None
    except RecursionError:
        raise Malformed(first_line, _TOO_DEEP) from None
    return node


def members(node: yaml.Node | None) -> dict[str, yaml.Node]:
    """A mapping's values by key. Anything else has none."""
    if not isinstance(node, yaml.MappingNode):
        return {}
    return {key.value: value for key, value in node.value if isinstance(key, yaml.ScalarNode)}


def items(node: yaml.Node | None) -> list[yaml.Node]:
    return node.value if isinstance(node, yaml.SequenceNode) else []


def scalar(node: yaml.Node | None) -> str:
    return node.value if isinstance(node, yaml.ScalarNode) else ""
