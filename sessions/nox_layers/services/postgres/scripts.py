"""Reads a file of SQL, and refuses one that would reach another database."""

from __future__ import annotations

import re
from pathlib import Path

from nox_layers.errors import UserError
from nox_layers.plugin.migrations.targets import read_script

_STATEMENT = r"(?:^|;)[ \t]*"
_CONNECTS = re.compile(rf"(?m){_STATEMENT}(\\c|\\connect)\s")
_DROPS_DATABASE = re.compile(rf"(?im){_STATEMENT}(drop\s+database)\s")
_INCLUDES = re.compile(rf"(?m){_STATEMENT}\\(i|ir|include|include_relative)[ \t]+(?:'([^']+)'|([^\s;]+))")


def read(file: Path, cwd: str, *, shared: bool) -> str:
    """``shared`` says that the server has databases which are not ours."""
    script = read_script(file)
    # psql is the judge of an included file that is missing or in another encoding.
    files = [file.resolve()]
    for each in files:
        text = each.read_text(encoding="utf-8-sig", errors="replace")
        if found := _CONNECTS.search(text) or (shared and _DROPS_DATABASE.search(text)):
            raise UserError(
                f"{each} uses {found[1]}, which would reach another database: remove that, or dump it "
                "without --create"
            )
        for command, quoted, bare in _INCLUDES.findall(text):
            included = Path(cwd if command in ("i", "include") else each.parent, quoted or bare).resolve()
            if included not in files and included.is_file():
                files.append(included)
    return script
