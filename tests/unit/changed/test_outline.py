import random
import textwrap

import pytest

from nox_layers.plugin.tracing import outline


def parse(text):
    return outline.parse(textwrap.dedent(text).encode(), "module.py")


@pytest.mark.parametrize(
    ("text", "role"),
    [
        ("def f():\n global x\n x = g()", "keeper"),
        ("def f():\n SEEN.append(g())", "keeper"),
        ("def f():\n bucket = TABLE.setdefault(1, [])\n bucket.append(g())", "keeper"),
        ("def f():\n if (here := TABLE.get(1)) is not None:\n  here[1] = g()", "keeper"),
        ("def f():\n cache.set('k', g())", "keeper"),
        ("def f():\n setattr(f, 'done', g())", "keeper"),
        ("def f():\n globals()['x'] = g()", "keeper"),
        ("def f():\n table()[1] = g()\nT = {}\ndef table():\n return T", "keeper"),
        ("def f():\n return g()\nf = functools.lru_cache(9)(f)", "keeper"),
        ("class A:\n seen = {}\n def f(self):\n  self.seen[1] = g()", "keeper"),
        ("class A:\n def f(self):\n  type(self).x = g()", "keeper"),
        ("def f():\n n = 0\n def g():\n  nonlocal n\n  n += 1", "closure"),
        ("class A:\n def f(self):\n  try:\n   return self.x\n  except Exception:\n   self.x = g()", "lazy"),
        (
            "class A:\n def f(self):\n  if not self.x:\n   self.fill()\n def fill(self):\n  self.x = g()",
            "lazy",
        ),
        ("def f():\n seen = []\n seen.append(g())", None),
        ("def f(given):\n given.x = g()", None),
        ("import numpy\ndef f(a):\n a = numpy.append(a, 1)", None),
        ("def f():\n try:\n  g()\n except OSError as error:\n  error.note = 1", None),
        ("class A:\n def f(self):\n  self.x = g()", None),
        ("class A:\n x = {}\n def f(self):\n  self.x = g()", None),
        ("class A(dict):\n def f(self, x):\n  dict.__setitem__(self, 1, x)", None),
        ("class A(dict):\n def f(self):\n  if 1 not in self:\n   self[1] = g()", "lazy"),
        ("def f():\n SEEN.update(k=g())", "keeper"),
        ("def f():\n if SEEN:\n  return\n load()", "keeper"),
        ("def f():\n if 1 not in SEEN:\n  x = SEEN.odd(g())", "keeper"),
        ("def f(memo):\n if 1 not in memo:\n  memo[1] = g()", "lazy"),
        ("def f(x):\n if x not in CHOICES:\n  raise Bad(CHOICES)", None),
        ("def f():\n if not QUIET:\n  print(g())", None),
        ("def f():\n first, *rest = g()", None),
    ],
)
def test_roles(text, role):
    assert {found for found, *_ in parse(text).roles.values()} == {role} - {None}


@pytest.mark.parametrize(
    ("before", "after", "changed"),
    [
        ("def f():\n return 1", "def f():\n x = 1\n return x", {"f"}),
        ("def f():\n return 1", "def f():\n yield 1", {"f", "module"}),
        ("def f(a=1): return 1", "def f(a=2): return 1", {"f", "module"}),
        ("def f(\n a=1,\n): return (\n 1)", "def f(\n a=2,\n): return (\n 1)", {"module"}),
        ("X = 1\n\n# one\nY = 2", "X = 1\n# two\nY = 2\n", set()),
        ("X = '''\n# one\n'''", "X = '''\n# two\n'''", {"module"}),
        ("import a\nX = 1\na.b = X", "import a\nX = 2\na.b = X", {"module", "effects"}),
        ("import random\nX = 1\nrandom.seed(1)", "import random\nX = 2\nrandom.seed(1)", {"module"}),
        ("import random\nrandom.seed(1)", "import random\nrandom.seed(2)", {"module", "effects"}),
        (
            "if A:\n def f():\n  1\nelse:\n def f():\n  2",
            "if A:\n def f():\n  1\nelse:\n def f():\n  3",
            {"f'"},
        ),
    ],
)
def test_what_an_edit_changes(before, after, changed):
    old, new = parse(before).digests(), parse(after).digests()
    assert {name or kind for kind, name in old if old[kind, name] != new[kind, name]} == changed


def test_no_line_of_code_is_outside_every_digest():
    import argparse
    import ast
    import inspect

    source = inspect.getsource(argparse.HelpFormatter)
    lines, digests = source.split("\n"), parse(source).digests()
    names = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name | ast.arg)]
    for node in random.Random(1).sample(names, 40):
        edited = list(lines)
        line = edited[node.lineno - 1]
        edited[node.lineno - 1] = f"{line[: node.col_offset]}x{line[node.col_offset :]}"
        assert parse("\n".join(edited)).digests() != digests


@pytest.mark.parametrize(
    "source", [b"def f(:", b"\xff\xfe", b"x = 1\0", b"x = " + b"(" * 9999, b"# coding: no\n"]
)
def test_bad_source_is_a_syntax_error(source):
    with pytest.raises(SyntaxError):
        outline.parse(source, "module.py")
