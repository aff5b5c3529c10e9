"""What docs and actions share: they judge files in nox's own process, and need no virtualenv."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from nox_layers.kinds import Kind
from nox_layers.steps import Proceed

if TYPE_CHECKING:
    from nox_layers.config.model import Layer
    from nox_layers.evidence.records import Record
    from nox_layers.steps.launch import Launch
    from nox_layers.validators.problems import Problem

Judge = Callable[[str], Iterable["Problem"]]


class Validator(Kind):
    is_service = False
    in_process = True
    #: What it judges, for when there is none.
    subject: str

    def wants(self, name: str) -> bool:
        raise NotImplementedError

    def judge(self, launch: Launch) -> Judge:
        """A function that finds the problems of a file, named from the layer's folder."""
        raise NotImplementedError

    def files(self, layer: Layer) -> list[str]:
        paths, exclude = layer.keys.paths or ["."], layer.keys.exclude
        names = filter(self.wants, _files(layer.folder))
        return [name for name in names if matches(name, paths) and not matches(name, exclude)]

    def run(self, launch: Launch, proceed: Proceed) -> Record:
        from nox_layers.evidence.records import Counts, TestResult
        from nox_layers.evidence.secrets import Scrubber
        from nox_layers.evidence.wording import plain
        from nox_layers.terminal import say
        from nox_layers.validators.problems import Malformed

        if launch.command:
            return proceed(launch)
        names = self.files(launch.layer)
        if not names:
            return launch.record(
                "empty", f"there is no {self.subject}", "check the layer's paths and exclude"
            )
        judge, problems = self.judge(launch), dict[str, list[str]]()
        for name in names:
            try:
                found = sorted(set(judge(name)))
            except Malformed as error:
                found = [error.problem]
            for line, text in found:
                problems.setdefault(f"{name}:{line}", []).append(text)
        record, scrub = launch.record("failed" if problems else "passed"), Scrubber.of(launch.project)
        record.failures = [
            TestResult(at, "failed", message="\n".join(texts)) for at, texts in problems.items()
        ]
        record.counts = Counts(len(names) - len({at.rpartition(":")[0] for at in problems}), len(problems))
        for at, texts in problems.items():
            say(plain(scrub("\n".join(f"{at}: {text}" for text in texts))))
        return record


def matches(name: str, patterns: Iterable[str]) -> bool:
    """Whether a pattern names the file, or a folder that holds it."""
    from nox_layers.impact.groups import matcher

    return any(matcher(pattern).fullmatch(name) for pattern in patterns)


def _files(folder: Path) -> list[str]:
    """Without what git ignores, such as a built site."""
    from nox_layers.impact import git
    from nox_layers.tree import list_files

    names = set(list_files(folder))
    with contextlib.suppress(git.GitError):
        names &= (
            set(git.names(folder, "ls-files", "--cached", "--others", "--exclude-standard", "-z")) or names
        )
    return sorted(names)
