"""What a validator finds, and how it reads the files that it judges."""

from pathlib import Path
from typing import NamedTuple

import yaml

MAX_BYTES = 5_000_000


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


def parse_yaml(text: str, first_line: int = 1) -> yaml.Node | None:
    """The nodes, which know their lines. Aliases are not expanded, so they cannot exhaust memory."""
    try:
        node: yaml.Node | None = yaml.compose(text, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        context = f" {error.context}" if error.context else ""
        raise Malformed(first_line + line, f"not valid YAML: {error.problem}{context}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position)
        raise Malformed(first_line + line, f"not valid YAML: {error.reason}") from None
    except RecursionError:
        raise Malformed(first_line, "the YAML is nested too deeply: flatten it") from None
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
