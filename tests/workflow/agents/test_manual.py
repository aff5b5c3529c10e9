"""The examples of the manual that stand alone."""

import re
import sys
from pathlib import Path

DOCS = Path(__file__).parents[3] / "docs"


def test_the_examples_pass(project, tmp_path):
    agents, plugins = (
        re.findall(r"(?s)```python\n(.*?)```", (DOCS / name).read_text(encoding="utf-8"))
        for name in ("agents.md", "plugins.md")
    )
    project.write({f"test_{number}.py": text for number, text in enumerate([*agents, plugins[0]])})
    project.env = {"PATH": "", "HOME": str(tmp_path)}
    assert project.run("nox-layers", "plugin", "new", "--template", "reminder", "my-plugin").code == 0
    run = project.run(sys.executable, "-m", "pytest", "--ignore=my-plugin")
    assert "4 passed" in run.stdout, run
