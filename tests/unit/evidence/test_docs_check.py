import pytest

from nox_layers.validators.commands import Sessions, named_sessions
from nox_layers.validators.docs import Docs
from nox_layers.validators.problems import Malformed

GUIDE = """\
---
title: Guide
---
# Set `up` & run
## Again
## Again
<a name="legacy"></a>
## Café {#own}
"""


@pytest.fixture
def check(project):
    project.write({"docs/my guide.md": GUIDE, "docs/shot.png": b"", "docs/é.md": "", ".git/HEAD": ""})

    def check(text, required=(), name="README.md"):
        project.write({name: text})
        docs = Docs(project.root, Sessions(["unit", "lint", "unit-3.12(old)"]))
        return sorted(docs.check(project.root / name, list(required)))

    return check


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("start", ["", "\ufeff"])
def test_sound_links_pass_however_the_file_is_saved(check, start, newline):
    text = """\
# Top level
[a](docs/my%20guide.md#set-up--run) [b](<docs/my guide.md#again-1>) [c](#top-level) [d](docs/) [e](docs/é.md)
[f](docs/my%20guide.md#legacy) [g](docs/my%20guide.md#own) ![h](./docs/shot.png?raw=true) [i](noxfile.py#L2)
[j](https://example.invalid/x.md) [k](mailto:a@example.invalid) [l](../../issues) [m][ref] `[n](code.md)`
grid[1][2] \\[not\\]\\[one\\] <!-- [o](comment.md) -->

```
[p](fenced.md)
```

[ref]: docs/shot.png
"""
    assert check((start + text.replace("\n", newline)).encode()) == []


def test_each_broken_link_has_its_line_and_a_remedy(check):
    problems = check("""\
        `a span
        of two lines` and
        [a](docs/gone.md)
        ![b](docs/Shot.png)

        | x |
        |---|
        | [c](docs/my%20guide.md#agian) |

        <p>
        <img src="logo.svg">
        </p>

        [d](#nowhere) and [e][undefined]
        """)
    assert [line for line, _ in problems] == [3, 4, 8, 11, 14, 14]
    assert "Did you mean 'shot.png'?" in problems[1].text
    assert "Did you mean 'again'?" in problems[2].text


def test_a_site_may_link_a_page_without_its_suffix(check, project):
    assert len(check("[a](docs/é)")) == 1
    project.write({"mkdocs.yml": ""})
    assert check("[a](docs/é)") == []


def test_front_matter_must_have_the_required_keys(check):
    assert check(GUIDE, ["title"]) == []
    assert "needs description" in check(GUIDE, ["title", "description"])[0].text
    assert "needs title" in check("---\ntitle:\n---\n", ["title"])[0].text
    assert "needs title" in check("# None\n", ["title"])[0].text


@pytest.mark.parametrize(
    ("text", "line", "said"),
    [
        ("---\ntitle: a\nb: c: d\n---\n", 3, "not valid YAML"),
        ("---\ntitle: a\n# Heading\n", 1, "never ends"),
        ("---\na: " + "[" * 5000 + "\n---\n", 2, "nested too deeply"),
        (b"a\n\xe9\n", 2, "not UTF-8"),
        (b"a" * 5_000_001, 1, "larger than"),
    ],
    ids=["yaml", "unclosed", "deep", "latin-1", "huge"],
)
def test_a_malformed_page_gives_the_line(check, text, line, said):
    with pytest.raises(Malformed) as raised:
        check(text)
    assert raised.value.problem.line == line and said in raised.value.problem.text


def test_a_code_block_must_end(check):
    assert check("a\n\n```\ncode\n```") == []
    assert check("a\n\n```\ncode") == [(3, "the code block never ends: close it with ```")]


def test_commands_must_name_sessions(check, project):
    text = "Run `nox -s unit`.\n\n```sh\nnox -s lint\nnox -s 'unit-3.12(old)' unti -- -s x\n```\n"
    assert check(text) == [(5, "there is no session 'unti'. Did you mean 'unit'?")]
    assert check("`nox -s NAME`, `nox -s <layer>`, `nox -s $SESSION`, `nox -s unit-3.12`") == []
    project.write({"nested/noxfile.py": ""})
    assert check(text, name="nested/README.md") == []


@pytest.mark.parametrize(
    ("script", "names"),
    [
        ("uv run nox -R -s a b -p 3.12 && nox --session=c | tee log", ["a", "b", "c"]),
        ("python -m nox \\\n  --sessions a 2>&1 # b", ["a"]),
        ('X=$(uvx nox@2026.8.17 -Rs "a(x=1, y=2)")', ["a(x=1, y=2)"]),
        ("nox -f other.py -s a\n# nox -s b\nequinox -s c\nnox-layers -s d\nnox -- -s e", []),
    ],
)
def test_sessions_are_read_as_a_shell_would(script, names):
    assert [name for _, name in named_sessions(script)] == names


def test_a_page_that_is_remembered_is_judged_against_todays_files(project, tmp_path):
    def lines():
        docs = Docs(project.root, Sessions([]), cache=tmp_path / "cache")
        return [problem.line for problem in docs.check(project.root / "a.md", [])]

    project.write({"a.md": "[b](b.md#one)\n\n[x][y]\n", "b.md": "# One\n"})
    assert lines() == lines() == [3]
    project.write({"b.md": "# Two\n"})
    assert lines() == [3, 1]
    for entry in (tmp_path / "cache").iterdir():
        entry.write_bytes(entry.read_bytes()[:50])
    assert lines() == [3, 1]
