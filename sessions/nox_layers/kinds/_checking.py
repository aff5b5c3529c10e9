"""What fmt, lint and typecheck share: run each tool that the project declares, and report them all."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING

from nox_layers.config.declarations import Declarations
from nox_layers.config.dependencies import CHECK_TOOLS, check_tools
from nox_layers.kinds import Kind
from nox_layers.steps import Proceed

if TYPE_CHECKING:
    from nox_layers.evidence.records import Record
    from nox_layers.steps.launch import Launch

#: Copies, and what imports packages that a check's virtualenv need not have.
_NOT_CODE = r"tests?|docs?|examples?|build|dist|(noxfile|setup|conftest|test_.*|.*_test)\.py"


class Check(Kind):
    is_service = False

    def command(self, tool: str, launch: Launch, declared: Declarations) -> list[str]:
        raise NotImplementedError

    def run(self, launch: Launch, proceed: Proceed) -> Record:
        if launch.command:
            return proceed(launch)
        declared = Declarations.nearest(launch.layer.folder, launch.project.root)
        usual = [tool for either in CHECK_TOOLS[self.name] for tool in either]
        tools = (
            check_tools(declared, self.name) or [tool for tool in usual if launch.virtualenv.has(tool)][:1]
        )
        if not tools:
            remedy = f"declare one of {', '.join(usual)}, or set the layer's command"
            return launch.record("gated", "the project declares no tool for it", remedy)
        records = []
        for tool in tools:
            launch.command = self.command(tool, launch, declared)
            records.append(proceed(launch))
        return next((record for record in records if record.status != "passed"), records[0])


def split_code(folder: Path) -> tuple[list[str], list[str]]:
    """For a tool that must be told: the entries that hold the project's code, and the other Python."""
    from nox_layers.tree import list_files

    found = {name.partition("/")[0] for name in list_files(folder) if name.endswith((".py", ".pyi"))}
    visible = {name for name in found if not name.startswith(".")}
    code = {name for name in visible if not re.fullmatch(_NOT_CODE, name)} or visible
    virtualenvs = {file.parent.name for file in folder.glob("[!.]*/pyvenv.cfg")}
    return sorted(code), sorted(visible - code | virtualenvs)
