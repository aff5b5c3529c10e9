"""What a run tells GitHub Actions: annotations, and the summary of a job."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from nox_layers.config.model import Project
from nox_layers.evidence.records import Report

#: GitHub's limits: of errors for one step, and of the characters of a message and of a title.
_ANNOTATIONS, _MESSAGE, _TITLE = 10, 4_000, 255
_PLACE = re.compile(r"^([^\s:][^:\n]*):(\d+)(?::|$)", re.MULTILINE)
#: While commands are paused, the word that ends the pause.
_resume: str | None = None


def _on_github() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


@contextlib.contextmanager
def commands_paused(needed: bool = True) -> Iterator[None]:
    """Keep the runner from obeying a line such as ``::add-mask::`` in what a test prints.

    The runner reads our two streams apart, so meanwhile all goes to the one that carries the marks.
    """
    global _resume
    if not (needed and _on_github()):
        yield
        return
    _resume, errors = os.urandom(16).hex(), os.dup(2)
    print(f"::stop-commands::{_resume}", flush=True)
    os.dup2(1, 2)
    try:
        yield
    finally:
        print(f"\n::{_resume}::", flush=True)
        _resume = None
        os.dup2(errors, 2)
        os.close(errors)


def publish(report: Report, project: Project) -> None:
    """Annotate the failures, and add the Markdown to the job's summary."""
    if not _on_github():
        return
    from nox_layers.evidence import wording
    from nox_layers.evidence.markdown import render_markdown
    from nox_layers.evidence.saved import SavedRun

    run = SavedRun(project.output, report)
    failures = list(wording.failures(run))
    for record, test, _ in failures[:_ANNOTATIONS]:
        layer = project.layers.get(record.layer)
        message = wording.cut(test.message, _MESSAGE)
        place = _place(f"{test.id}\n{message}", test.id, [layer.folder] if layer else [], project.root)
        title = test.id if test.id == record.name else f"{record.name}: {test.id}"
        _annotate(message, title=wording.plain(title)[:_TITLE], **place)
    for reason in report.reasons[:_ANNOTATIONS] if not failures else ():
        _annotate(reason, title="nox-layers")
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        with open(summary, "a", encoding="utf-8") as file:
            file.write(render_markdown(run))


def _place(text: str, test: str, folders: list[Path], root: Path) -> dict[str, str]:
    """The failing line in the test's own file, as a path from the repository's root."""
    workspace = Path(os.environ.get("GITHUB_WORKSPACE") or root).resolve()
    own = test.partition("::")[0]
    places = [(name.replace("\\", "/"), line) for name, line in _PLACE.findall(text)]
    for name, line in [*(place for place in places if own.endswith(place[0])), (own, "1"), *places]:
        for file in (Path(os.path.realpath(folder / name)) for folder in [*folders, root]):
            if os.path.isfile(file) and file.is_relative_to(workspace):
                return {"file": file.relative_to(workspace).as_posix(), "line": line}
    return {}


def _annotate(message: str, **properties: str) -> None:
    def escape(text: str, special: str) -> str:
        return re.sub(f"[%\r\n{special}]", lambda found: f"%{ord(found[0]):02X}", text)

    listed = ",".join(f"{name}={escape(value, ':,')}" for name, value in properties.items())
    command = f"::error {listed}::{escape(message, '')}"
    print(f"::{_resume}::\n{command}\n::stop-commands::{_resume}" if _resume else command, flush=True)
