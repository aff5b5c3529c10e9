"""The lines of the working tree that differ from a revision."""

import codecs
import os
import re
from pathlib import Path

from nox_layers.impact import git

_HEADER = re.compile(
    rb"^diff --git .*\n(?:[a-z].*\n)*--- .*\n\+\+\+ (.*)|^@@ -\S+ \+(\d+)(?:,(\d+))? @@", re.MULTILINE
)


def changed_lines(root: Path, base: str) -> dict[str, list[int] | None]:
    """Since HEAD left ``base``, by file. ``None`` is every line of a file that git does not track."""
    plain = ["--no-color", "--no-ext-diff", "--no-textconv", "--no-prefix", "--inter-hunk-context=0"]
    diff = git.git(root, "diff", *plain, "-U0", "-M", "--relative", git.fork_point(root, base), "--")
    changed: dict[str, list[int] | None] = {}
    lines: list[int] = []
    for name, first, count in _HEADER.findall(diff):
        if name:
            name = name.removesuffix(b"\t")
            if name.startswith(b'"'):
                name = codecs.decode(name[1:-1], "unicode_escape").encode("latin-1")
            changed[os.fsdecode(name)] = lines = []
        else:
            lines += range(int(first), int(first) + int(count or 1))
    return changed | dict.fromkeys(git.names(root, "ls-files", "--others", "--exclude-standard", "-z"))
