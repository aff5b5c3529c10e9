"""Finds a Markdown page's front matter, anchors, links and code."""

import logging
import re
import unicodedata
from collections import Counter
from html.parser import HTMLParser
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from nox_layers.validators.pages import Page
from nox_layers.validators.problems import Malformed, Problem, members, parse_yaml

_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)
_OPENS_FRONT_MATTER = re.compile(r"---[ \t]*\n[\w-]+:")
_CUSTOM_ID = re.compile(r"\{:? *#([^\s{}]+)(?:\s[^{}]*)?\}")
_REFERENCE = re.compile(r"(?<![\w\])])\[([^\[\]]+)\]\[([^\[\]]*)\]")
_PROSE = ("text", "code_inline")
#: Most paragraphs have no link, code, HTML or id, and need no parsing.
_MARKUP = re.compile(r"[\[`<{]")
_SHELLS = re.compile("|(ba|z|fi)?sh|(power)?shell|shell-session|console|text|ya?ml", re.IGNORECASE)


class _State(StateInline):
    """Notes where each inline token starts: markdown-it keeps lines only for blocks."""

    def push(self, ttype: str, tag: str, nesting: Any) -> Token:
        token = super().push(ttype, tag, nesting)
        token.meta["position"] = self.pos
        return token


def _parse_inline(source: str, env: dict[str, Any]) -> list[Token]:
    state = _State(source, _PARSER, env, [])
    _PARSER.inline.tokenize(state)
    for rule in _PARSER.inline.ruler2.getRules(""):
        rule(state)
    return state.tokens


# nox shows every level of log, and the parser logs each rule that it tries.
logging.getLogger("markdown_it").setLevel(logging.WARNING)
# Escaped brackets stay apart from text, so that they are not taken for a reference.
_PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"]).disable(["inline", "text_join"])


class _Html(HTMLParser):
    def __init__(self, page: Page, first_line: int) -> None:
        super().__init__()
        self._page, self._first_line = page, first_line

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        for name, value in attrs:
            if value and name in ("id", "name"):
                self._page.anchors.add(value.lower())
            elif value and name in ("href", "src", "srcset", "poster"):
                targets = re.findall(r"(?:^|,\s)\s*(\S+?)(?=,?\s|$)", value) if name == "srcset" else [value]
                self._page.links += [(self._first_line + self.getpos()[0] - 1, target) for target in targets]


def parse_page(text: str) -> Page:
    page = Page()
    if front := _FRONT_MATTER.match(text):
        values = members(parse_yaml(front[1], first_line=2))
        page.front_matter = {
            key for key, node in values.items() if node.value and not node.tag.endswith(":null")
        }
        text = "\n" * front[0].count("\n") + text[front.end() :]
    elif _OPENS_FRONT_MATTER.match(text):
        raise Malformed(1, "the front matter never ends: close it with a line of ---")

    headings: Counter[str] = Counter()
    references: dict[str, Any] = {}
    tokens, line = _PARSER.parse(text if text.endswith("\n") else text + "\n", references), 1
    for index, token in enumerate(tokens):
        line = token.map[0] + 1 if token.map else line
        is_heading = tokens[index - 1].type == "heading_open"
        if token.type == "inline" and (is_heading or _MARKUP.search(token.content)):
            token.children = _parse_inline(token.content, references)
            _read_inline(page, token, line)
            if is_heading:
                slug = _slug(token)
                page.anchors.add(f"{slug}-{headings[slug]}" if headings[slug] else slug)
                headings[slug] += 1
        elif token.type == "html_block":
            _Html(page, line).feed(token.content)
        elif token.type == "code_block":
            page.code.append((line, token.content))
        elif token.type == "fence" and token.map:
            if token.map[1] - token.map[0] < token.content.count("\n") + 2:
                page.problems.append(
                    Problem(line, f"the code block never ends: close it with {token.markup}")
                )
            elif _SHELLS.fullmatch(token.info.strip().partition(" ")[0]):
                page.code.append((line + 1, token.content))
    return page


def _read_inline(page: Page, inline: Token, line: int) -> None:
    counted = 0
    for token in inline.children or []:
        position = max(counted, token.meta.get("position", 0))
        line, counted = line + inline.content.count("\n", counted, position), position
        if token.type in ("link_open", "image"):
            page.links.append((line, str(token.attrGet("href") or token.attrGet("src") or "")))
        elif token.type == "html_inline":
            _Html(page, line).feed(token.content)
        elif token.type == "code_inline":
            page.code.append((line, token.content))
        elif token.type == "text":
            page.anchors.update(name.lower() for name in _CUSTOM_ID.findall(token.content))
            for words, label in _REFERENCE.findall(token.content):
                # A dotted name is a cross-reference that a site generator resolves; digits are citations.
                if not re.fullmatch(r"\w+(\.\w+)+|\d+|\^.*", label := label or words):
                    page.problems.append(
                        Problem(line, f"[{label}] is not defined: add a line `[{label}]: TARGET`")
                    )


def _slug(heading: Token) -> str:
    """The anchor that GitHub gives a heading."""
    children = heading.children or []
    text = "".join(token.content for token in children if token.type in (*_PROSE, "text_special")).lower()
    return "".join(c for c in text if c in " -_" or unicodedata.category(c)[0] in "LNM").replace(" ", "-")
