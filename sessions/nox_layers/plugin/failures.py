"""Where the evidence of a failed test goes, and how a run stops when what it tests is broken."""

from __future__ import annotations

import hashlib
import re
from pathlib import Path
from typing import NoReturn

import pytest

from nox_layers.plugin import process

#: The kind of a finding that says why the remaining tests could not run.
BROKEN = "broken"


def evidence_path(test: str, name: str) -> Path:
    """A new file in the test's own folder."""
    assert process.settings
    words = re.sub(r"[^A-Za-z0-9_]+", "-", test.rpartition("::")[2]).strip("-")[:60]
    digest = hashlib.sha256(test.encode(errors="replace")).hexdigest()[:8]
    path = first = Path(process.settings.folder, "failures", f"{words}-{digest}", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    number = 1
    while path.exists():
        number += 1
        path = first.with_stem(f"{first.stem}-{number}")
    return path


def announce(kind: str, text: str, path: Path, *, quiet: bool = True) -> None:
    assert process.settings
    process.finding(kind, text, path=path.relative_to(process.settings.folder).as_posix(), quiet=quiet)


def keep_text(test: str, kind: str, title: str, text: str) -> None:
    path = evidence_path(test, f"{kind}.txt")
    path.write_text(text, encoding="utf-8", errors="replace")
    announce(kind, title, path)


def show_end(report: pytest.TestReport, title: str, text: str) -> None:
    """Print the end of ``text`` under the failure."""
    if text.strip():
        report.sections.append((title, "\n".join(text[-6000:].splitlines()[-30:])))


def give_up(session: pytest.Session, problem: str) -> NoReturn:
    """Fail this test and run no more, as each would fail in the same way."""
    __tracebackhide__ = True
    session.shouldfail = headline = problem.partition("\n")[0].removesuffix(" ends:")
    process.finding(BROKEN, headline, quiet=True, fails=True)
    raise pytest.fail.Exception(problem, pytrace=False) from None
