"""The report as one HTML page that needs no other file."""

import base64
import hashlib
import mimetypes
import re
import shlex
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import jinja2
import msgspec
from markupsafe import Markup

from nox_layers.durations import format_duration
from nox_layers.evidence import wording
from nox_layers.evidence.drawing import Drawing
from nox_layers.evidence.records import Finding, Record
from nox_layers.evidence.saved import SavedRun
from nox_layers.evidence.timeline import timeline
from nox_layers.system.files import write_atomically

_TEMPLATES = Path(__file__).with_name("templates")
#: Failures that get a card. The list of tests has the rest, with less of their output.
_CARDS, _CARD_OUTPUT, _ROW_OUTPUT = 100, 20_000, 1_500
_IMAGE_BYTES = 20_000_000
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")


class Attachment(NamedTuple):
    finding: Finding
    #: From the page's folder.
    file: str | None = None
    image: str | None = None
    text: str | None = None


def render_page(run: SavedRun, title: str, groups: Drawing | None = None) -> str:
    """Also saves, in the run's folder, the whole of each output that the page cuts."""
    report, attach = run.report, _Attachments(run)
    failures = list(wording.failures(run))
    cards = [
        (record, test, _keep_whole(run, record, test.id, test.message), [attach(record, f) for f in findings])
        for record, test, findings in failures[:_CARDS]
    ]
    shown = {id(finding) for failure in failures[:_CARDS] for finding in failure.findings}
    findings = [(record, f) for record in report.layers for f in record.findings if id(f) not in shown]
    script = (_TEMPLATES / "report.js").read_text(encoding="utf-8")
    return _template().render(
        run=run,
        report=report,
        title=title,
        wording=wording,
        cards=cards,
        failures=len(failures),
        findings=[(record, attach(record, finding)) for record, finding in findings[: 2 * _CARDS]],
        finding_count=len(findings),
        timeline=timeline(run),
        groups=groups,
        data=_tests_as_json(run),
        style=Markup((_TEMPLATES / "report.css").read_text(encoding="utf-8")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: wording.plain(value) if type(value) is str else value,
    )
    environment.filters.update(
        duration=format_duration, command=shlex.join, number="{:,}".format, output=_highlighted, href=quote
    )
    return environment.get_template("report.html")


def _highlighted(message: str) -> Markup:
    """pytest marks the failing line with > and the error with E."""
    text = Markup.escape(wording.cut(message, _CARD_OUTPUT))
    return Markup(re.sub(r"(?m)^(?:E|&gt;) {3}.*", r"<mark>\g<0></mark>", str(text)))


def _keep_whole(run: SavedRun, record: Record, test: str, message: str) -> str | None:
    if len(message) <= _CARD_OUTPUT or (folder := run.path(record)) is None:
        return None
    file = folder / "whole" / f"{hashlib.sha256(test.encode(errors='replace')).hexdigest()[:16]}.txt"
    write_atomically(file, message.encode(errors="replace"))
    return run.link(file)


class _Attachments:
    def __init__(self, run: SavedRun) -> None:
        self._run, self._room = run, _IMAGE_BYTES

    def __call__(self, record: Record, finding: Finding) -> Attachment:
        file = self._run.path(record, finding.path) if finding.path else None
        if file is None or not file.is_file():
            return Attachment(finding)
        attachment = Attachment(finding, self._run.link(file))
        kind, size = mimetypes.guess_type(file)[0], file.stat().st_size
        if finding.kind in wording.UNSCRUBBED:
            return attachment
        if kind in _IMAGES and size <= self._room:
            self._room -= size
            return attachment._replace(
                image=f"data:{kind};base64,{base64.b64encode(file.read_bytes()).decode()}"
            )
        if file.suffix in (".log", ".txt"):
            return attachment._replace(text=file.read_text(encoding="utf-8", errors="replace"))
        return attachment


def _tests_as_json(run: SavedRun) -> Markup:
    """Each test as [layer, id, outcome, milliseconds, worker, message], for the page's script."""
    rows: list[Any] = [
        (
            index,
            test.id,
            test.outcome,
            round(test.seconds * 1000),
            test.worker,
            wording.cut(test.message, _ROW_OUTPUT),
        )
        for index, record in enumerate(run.report.layers)
        for test in run.tests(record)
    ]
    data = msgspec.json.encode({"layers": [record.name for record in run.report.layers], "tests": rows})
    # With no "<", no text can end the script element.
    return Markup(data.replace(b"<", rb"\u003c").decode())
