"""Checks the links, front matter and commands of the Markdown files."""

from __future__ import annotations

from typing import TYPE_CHECKING

from nox_layers.config.model import Table
from nox_layers.kinds._validating import Judge, Validator, matches

if TYPE_CHECKING:
    from nox_layers.steps.launch import Launch


class DocsKeys(Table, frozen=True):
    #: The keys that the pages under each path or glob must have.
    front_matter: dict[str, list[str]] = {}
    #: Sessions that the pages may name though this project has none, as in examples.
    other_sessions: list[str] = []


class DocsCheck(Validator):
    name = "docs"
    keys = DocsKeys
    subject = "Markdown file"

    def wants(self, name: str) -> bool:
        from nox_layers.validators.docs import is_markdown

        return is_markdown(name)

    def judge(self, launch: Launch) -> Judge:
        from nox_layers.validators.commands import Sessions
        from nox_layers.validators.docs import Docs

        keys = launch.layer.options(DocsKeys)
        sessions = Sessions([*launch.session_names, *keys.other_sessions])
        docs = Docs(launch.project.root, sessions, launch.cache)

        def required(name: str) -> list[str]:
            return [
                key for path, wanted in keys.front_matter.items() if matches(name, [path]) for key in wanted
            ]

        return lambda name: docs.check(launch.layer.folder / name, required(name))


KIND = DocsCheck()
