"""What fmt, lint and typecheck share: run each tool that the project declares, and report them all."""

from __future__ import annotations

from typing import TYPE_CHECKING

from nox_layers.config.declarations import Declarations
from nox_layers.config.dependencies import CHECK_TOOLS, check_tools
from nox_layers.kinds import Kind
from nox_layers.steps import Proceed

if TYPE_CHECKING:
    from nox_layers.evidence.records import Record
    from nox_layers.steps.launch import Launch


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


def code_folders(declared: Declarations) -> list[str]:
    """For a tool that must be told where the code is. Empty if it is in no package."""
    if any(declared.folder.glob("src/**/*.py")):
        return ["src"]
    packages = sorted(path.parent.name for path in declared.folder.glob("*/__init__.py"))
    return [name for name in packages if name not in ("test", "tests")]
