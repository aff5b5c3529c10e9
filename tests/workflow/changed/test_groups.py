"""Groups, `--base`, and tests in a repository of their own."""

import json

import pytest

MAP = """
    [tool.nox-layers.groups.prices]
    sources = ["shop/prices.py"]
    tests = ["tests/**/test_price*.py"]
    require-tests = true

    [tool.nox-layers.groups.authors]
    sources = ["shop/authors.py"]
    tests = ["tests/test_authors.py"]

    [tool.nox-layers.groups."a \\"catalogue\\""]
    sources = ["shop/authors.py"]
    tests = ["tests/test_authors.py"]
"""


@pytest.fixture
def shop(shop):
    return shop.write({"pyproject.toml": MAP})


def groups(project, *args):
    return project.nox("-s", "groups", "--", *args)


def test_group_runs_the_union_once(shop):
    run = shop.nox("-s", "group", "--", "authors", 'a "catalogue"')
    assert (run.code, run.layer("unit")["counts"]["passed"]) == (0, 1), run
    run = shop.nox("-s", "group", "--", "authors", "prices", "-k", "not net")
    assert (run.code, run.layer("unit")["counts"]["passed"]) == (0, 2), run
    run = shop.nox("-s", "group", "--", "autors")
    assert run.code == 1
    assert "Did you mean 'authors'?" in run.output


def test_list_and_graph(shop):
    assert "prices  1 source file, 1 test file, requires tests" in groups(shop, "list").stdout
    graph = json.loads(groups(shop, "graph", "--format", "json").stdout)
    assert graph["groups"][0]["test_files"] == ["tests/test_prices.py"]
    assert [overlap["groups"] for overlap in graph["overlaps"]] == [["authors", 'a "catalogue"']]
    assert r'[label="a \"catalogue\"", shape=ellipse]' in groups(shop, "graph", "--format", "dot").stdout
    assert '(["a #34;catalogue#34;"])' in groups(shop, "graph", "--format", "mermaid").stdout


def test_check(shop):
    shop.write({"legacy.py": ""}).commit()
    assert groups(shop, "check", "--base", "main").code == 0
    shop.edit("shop/prices.py", "12", "6 * 2")
    run = groups(shop, "check", "--base", "main")
    assert run.code == 1
    assert "the group prices requires tests: shop/prices.py changed" in run.stdout
    shop.edit("tests/test_prices.py", "== 10", "== 10\n    from shop.authors import first\n    first()")
    shop.ran()
    run = groups(shop, "check", "--base", "main")
    assert run.code == 0, run
    assert "the group authors misses tests/test_prices.py, which uses shop/authors.py" in run.stdout

    (shop.root / "legacy.py").unlink()
    shop.edit("pyproject.toml", '"shop/prices.py"', '"shop/price/**"')
    stray = """
        import json, legacy, third_party, shop.gone
        from shop import authors, missing
        from shop.prices import gross, tax
        try:
            import shop.optional
        except ImportError:
            pass
    """
    run = groups(shop.write({"tests/test_stray.py": stray}), "check")
    assert run.code == 1
    assert [
        line.split(", which")[0].rsplit(": add", 1)[0]
        for line in run.stdout.splitlines()
        if "note" not in line
    ] == [
        "the group prices: 'shop/price/**' in `sources` matches nothing: correct or remove it",
        "tests/test_stray.py is in no group",
        "tests/test_stray.py:2: imports legacy",
        "tests/test_stray.py:2: imports shop.gone",
        "tests/test_stray.py:3: imports missing from shop",
        "tests/test_stray.py:4: imports tax from shop.prices",
    ]


def test_base_with_nothing_recorded_uses_the_groups(shop):
    shop.commit()
    assert shop.changed("--base", "main").statuses == {"unit": "unaffected"}
    for file, why in [("notes.txt", "no group explains"), ("tests/conftest.py", "shared set-up")]:
        with shop.edited(file, None, ""):
            shown = shop.changed("--base", "main", "--dry-run").stdout
            assert shown.startswith("unit: every test")
            assert why in shown
    run = shop.changed("--base", "mian")
    assert run.code == 1
    assert "Did you mean 'main'?" in run.output
    shop.edit("shop/authors.py", "'Ada'", "'Ad' + 'a'")
    shop.write({"tests/test_untracked.py": "def test_untracked(): assert False\n"})
    assert shop.ran("--base", "main", code=1) == {"test_first", "test_untracked"}
    assert shop.ran(code=1) == {"test_gross", "test_net", "test_untracked"}


def test_both_ends_of_a_rename_count(shop):
    shop.write({"tests/conftest.py": "ANSWER = 42\n"}).commit()
    shop.git("mv", "tests/conftest.py", "tests/test_price_helpers.py")
    assert "every test: tests/conftest.py is shared" in shop.changed("--base", "main", "--dry-run").stdout


def test_a_submodule_counts_whatever_git_is_told_to_ignore(shop):
    shop.write({"vendor/lib.py": ""}).commit("vendor")
    shop.commit()
    shop.git("config", "diff.ignoreSubmodules", "all")
    shop.edit("vendor/lib.py", "", "LEVEL = 2")
    assert "every test: no group explains vendor" in shop.changed("--base", "main", "--dry-run").stdout


def test_the_groups_do_not_hide_an_always_run_test(shop):
    shop.write({"tests/test_time.py": "import pytest\n\n@pytest.mark.always_run\ndef test_time(): pass\n"})
    shop.commit()
    assert shop.ran("--base", "main") == {"test_time"}


def test_base_with_traces_selects_by_function(shop):
    shop.commit()
    shop.git("switch", "-c", "feature")
    shop.edit("shop/prices.py", "12", "6 * 2")
    shop.commit()
    shop.ran()
    assert shop.selected("--base", "main") == {"test_gross": "shop/prices.py: gross differs from main"}
    assert shop.selected("--base", "HEAD") == {}


def test_a_shallow_clone_or_no_repository_runs_everything(shop, new_project):
    shop.commit()
    shop.edit("shop/prices.py", "12", "13")
    shop.commit()
    clone = new_project()
    (clone.root / "noxfile.py").unlink()
    shop.git("clone", "--depth", "1", shop.root.as_uri(), str(clone.root))
    run = clone.changed("--base", "HEAD~1")
    assert run.layer("unit")["counts"] == {"passed": 2, "failed": 1, "skipped": 0, "not_run": 0}
    assert "shallow clone" in run.output
    (clone.root / ".git/HEAD").unlink()
    assert len(clone.selected("--base", "main")) == 3


def test_tests_in_their_own_repository(shop, new_project):
    shop.write({".gitignore": ".nox\n__pycache__\n/tests/\n", "tests/.gitignore": "__pycache__\n"})
    shop.commit("tests")
    shop.commit()
    with shop.edited("tests/test_authors.py", "Ada", "Bob"):
        assert shop.ran("--base", "main", code=1) == {"test_first"}

    other = new_project()
    (other.root / "noxfile.py").unlink()
    shop.git("worktree", "add", "-b", "feature/tax", str(other.root))
    for _ in range(2):
        run = groups(shop, "link", str(other.root))
        assert run.code == 0, run
    assert other.git("-C", "tests", "branch", "--show-current") == "source-feature-tax"
    assert len(other.ran()) == 3

    other.git("switch", "-c", "next")
    for session in ("changed", "unit"):
        run = other.nox("-s", session)
        assert run.code == 1
        assert "git -C tests switch -c source-next main" in run.output
    other.git("-C", "tests", "switch", "-c", "source-next", "main")
    assert other.changed().code == 0
    assert "is not a worktree of this project" in groups(shop, "link", "nowhere").output


def test_link_takes_a_branch_from_a_removed_worktree_and_spares_others(shop, tmp_path):
    shop.write({".gitignore": ".nox\n/tests/\n"}).commit("tests")
    shop.commit()
    shop.git("-C", "tests", "worktree", "add", str(tmp_path / "unplugged"))
    (tmp_path / "unplugged").rename(tmp_path / "away")
    shop.git("branch", "tax")
    for name in ("first", "second", "second"):
        shop.git("worktree", "add", str(tmp_path / name), "tax")
        run = groups(shop, "link", str(tmp_path / name))
        assert run.code == 0, run
        shop.git("worktree", "remove", "--force", str(tmp_path / name))
    (tmp_path / "away").rename(tmp_path / "unplugged")
    assert shop.git("-C", str(tmp_path / "unplugged"), "branch", "--show-current") == "unplugged"
