import pytest

from nox_layers.impact.groups import matcher
from nox_layers.plan.arguments import split_arguments


@pytest.mark.parametrize(
    ("pattern", "path", "matches"),
    [
        ("tests/**/test_a*.py", "tests/test_ab.py", True),
        ("tests/**/test_a*.py", "tests/x/y/test_a.py", True),
        ("tests/*.py", "tests/x/test_a.py", False),
        ("src/shop", "src/shop/a/b.py", True),
        ("src/shop", "src/shopping.py", False),
        (".\\src\\shop\\", "src/shop/a.py", True),
        ("test_[a-c].py", "test_b.py", True),
        ("test_[!a-c].py", "test_b.py", False),
        ("app/[id]/**", "app/[id]/page.tsx", True),
        ("app/[z-a]", "app/[z-a]", True),
        ("a+b (é).py", "a+b (é).py", True),
    ],
)
def test_patterns(pattern, path, matches):
    assert bool(matcher(pattern).fullmatch(path)) == matches


@pytest.mark.parametrize(
    ("args", "weighty", "is_filtered"),
    [
        (["-xq", "--tb", "short"], [], False),
        (["-xk", "slow"], [], True),
        (["-v", "tests::test_a"], [], True),
        (["--runslow", "-m", "db"], ["--runslow"], True),
        (["--data", "tests"], ["--data", "tests"], True),
        (["--cov", "tests"], ["--cov", "tests"], False),
    ],
)
def test_arguments(tmp_path, args, weighty, is_filtered):
    (tmp_path / "tests").mkdir()
    assert split_arguments(args, tmp_path) == (weighty, is_filtered)
