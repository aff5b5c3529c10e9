"""What nox's process and pytest's exchange. Standard library only.

nox writes one settings file. pytest's main process appends to the results file as things happen,
and any process may append to a findings file of its own.
"""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

SETTINGS_OPTION = "--nox-layers-settings"
#: Comma-separated modules whose ``start()`` runs first in every Python process of a layer.
STARTUP_VARIABLE = "NOX_LAYERS_STARTUP"
#: What the parent of ``nox -j`` tells the processes of its sessions.
INVOCATION_VARIABLE = "NOX_LAYERS_INVOCATION"

#: One JSON array a line, whose first item is one of:
#:   ["start", {"python": ..., "pytest": ...}]
#:   ["collecting", file]
#:   ["selected", [test id, ...]]
#:   ["left", {reason: number of tests}]       collected, but not for this run
#:   ["result", test id, outcome, started, seconds, worker, message]
#:   ["error", where, message]                 outside any test
#:   ["end", pytest's exit status]
#: An outcome is passed, failed, skipped, xfailed or xpassed. The last result of a test counts.
RESULTS = "results.jsonl"
#: Reasons under "left" that nox's process tells apart. Any other is shown as it is.
DESELECTED, DROPPED, UNCLAIMED, LEFT_TO = "deselected", "dropped", "unclaimed", "layer:"
#: One JSON object a line, with the fields of ``evidence.records.Finding``.
FINDINGS = "findings-{}.jsonl"


@dataclass(eq=False)
class Claim:
    """The tests that one layer asks for. Paths are absolute."""

    layer: str
    paths: list[str] = field(default_factory=list)
    marker: str | None = None
    exclude: list[str] = field(default_factory=list)
    manual: bool = False
    #: Takes the tests that no layer claims.
    catch_all: bool = False
    #: Differs between layers whose files may not import in each other's virtualenv.
    packages: str = ""


@dataclass
class Settings:
    layer: str
    #: The folder of the project's pyproject.toml.
    root: str
    #: Where this process's results, findings and evidence go.
    folder: str
    claims: list[Claim] = field(default_factory=list)
    #: Plugin modules to load, in order, each with its own JSON options.
    plugins: dict[str, dict[str, Any]] = field(default_factory=dict)
    #: Variables whose values hold placeholders that each worker fills in for itself.
    env: dict[str, str] = field(default_factory=dict)
    #: Placeholders whose values are the same for all workers.
    placeholders: dict[str, str] = field(default_factory=dict)

    def write(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self)), encoding="utf-8")

    @classmethod
    def read(cls, path: str) -> Settings:
        data = json.loads(Path(path).read_bytes())
        return cls(**{**data, "claims": [Claim(**claim) for claim in data["claims"]]})


def fill(text: str, placeholders: dict[str, str]) -> str:
    """Replace each known ``{name}``. Other braces, as in JSON, stay."""
    import re

    return re.sub(r"\{([\w.-]+)\}", lambda match: placeholders.get(match[1], match[0]), text)
