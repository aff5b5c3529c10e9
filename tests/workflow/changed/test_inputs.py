"""One recorded project, and edits to each kind of input. In a trap, only the first test runs the code."""

import pytest

FILES = {
    "pytest.ini": "[pytest]\npythonpath = .\nfilterwarnings = error\naddopts = --doctest-glob=*.txt -p no:asyncio\n",
    "app/__init__.py": "",
    "app/limits.py": "MOST = 5\n\n\nclass Box:\n    size = 7\n",
    "app/exports.py": "from .limits import MOST, Box\n",
    "app/by_name.py": "LEVEL = 1\n",
    "app/plain.py": '''
        import json
        import os
        from pathlib import Path

        DATA = Path(__file__).parent.parent / "data"

        def helper(step=1):
            """Adds."""
            return 1 + step

        def unused():
            return "unused"

        def rate():
            return json.loads((DATA / "rates.json").read_text())["rate"]

        def steps():
            return sorted(os.listdir(DATA / "steps"))

        def has_override():
            return (DATA / "override.json").exists()

        def mode():
            return os.environ.get("APP_MODE", "usual")

        def optional():
            try:
                import app_extras
            except ImportError:
                return None
            return app_extras

        def in_c():
            return str(DATA / "shape.bin")

        def in_thread():
            return "thread"

        def in_fork():
            return "fork"

        def for_fixture():
            return "fixture"

        def for_teardown():
            return "teardown"

        def for_parameters():
            return ["one"]
    ''',
    "app/cli.py": "def main():\n    print('hello')\n\n\nif __name__ == '__main__':\n    main()\n",
    "app/server.py": """
        import sys

        def answer():
            return "pong"

        for line in sys.stdin:
            print(answer(), flush=True)
    """,
    "app/work.py": "".join(
        f"def {name}():\n    return '{name}'\n\n\n"
        for name in (
            *("cached", "single", "table", "alias", "put", "lazy", "prop", "memo", "classy", "default"),
            *("disk", "imported", "slots", "task", "guarded", "renamed", "outside", "items", "thrown"),
            *("raced", "hot", "keyword", "inserted", "parsed", "delegated", "given", "fetched"),
        )
    ),
    "app/filling.py": """
        from app import work

        GUARDED, RENAMED = {}, {}

        def fill_guarded():
            GUARDED["k"] = work.guarded()

        def fill_renamed():
            RENAMED["k"] = work.renamed()
    """,
    "app/keep.py": """
        import asyncio
        import bisect
        import configparser
        import contextlib
        import functools
        import tempfile
        import threading
        from pathlib import Path

        from app import filling, work
        from app.filling import RENAMED as OTHER_NAME

        AT_IMPORT = work.imported()
        TABLE, ALIASED, PUT, AWAITED = {}, {}, {}, {}
        _single = None

        @functools.lru_cache
        def cached():
            return work.cached()

        def single():
            global _single
            if _single is None:
                _single = work.single()
            return _single

        def table():
            if "k" not in TABLE:
                TABLE["k"] = work.table()
            return TABLE["k"]

        def alias():
            here = ALIASED
            if "k" not in here:
                here["k"] = work.alias()
            return here["k"]

        def keep_it(value):
            PUT["k"] = value

        def put():
            if not PUT:
                keep_it(work.put())
            return PUT["k"]

        def default(seen={}):
            if not seen:
                seen["k"] = work.default()
            return seen["k"]

        def wrap(function):
            results = {}
            def wrapper():
                if not results:
                    results["k"] = function()
                return results["k"]
            return wrapper

        @wrap
        def memo():
            return work.memo()

        def disk():
            path = Path(tempfile.gettempdir(), "kept")
            if not path.exists():
                path.write_text(work.disk())
            return path.read_text()

        async def _task():
            return work.task()

        async def _awaited():
            if not AWAITED:
                AWAITED["k"] = await asyncio.create_task(_task())
            return AWAITED["k"]

        def task():
            return asyncio.run(_awaited())

        def guarded():
            if not getattr(filling, "GUARDED"):
                filling.fill_guarded()
            return getattr(filling, "GUARDED")["k"]

        def renamed():
            if not OTHER_NAME:
                filling.fill_renamed()
            return OTHER_NAME["k"]

        def _other_keeper(inside, go):
            global _other
            inside.set()
            _other = go.wait()

        def _race(go):
            if not hasattr(_race, "kept"):
                inside = threading.Event()
                thread = threading.Thread(target=_other_keeper, args=(inside, go))
                thread.start()
                inside.wait()
                _race.kept = work.raced()
                return thread

        def raced():
            go = threading.Event()
            thread = _race(go)
            go.set()
            if thread:
                thread.join()
            return _race.kept

        @contextlib.contextmanager
        def _filling():
            try:
                yield
            except KeyError:
                _filling.kept = work.thrown()

        def thrown():
            if not hasattr(_filling, "kept"):
                with _filling():
                    raise KeyError
            return _filling.kept

        def _step(number):
            if number == 60_000 and not hasattr(_step, "kept"):
                _step.kept = work.hot()

        def hot():
            if not hasattr(_step, "kept"):
                for number in range(60_001):
                    _step(number)
            return _step.kept

        class Service:
            def __init__(self):
                self.rates, self.ordered, self.parser = {}, [], configparser.ConfigParser()

            def keyword(self):
                if not self.rates:
                    self.rates.update(k=work.keyword())
                return self.rates["k"]

            def inserted(self):
                if len(self.ordered) == 0:
                    bisect.insort(self.ordered, work.inserted())
                return self.ordered[0]

            def parsed(self):
                if self.parser.has_section("a"):
                    return self.parser["a"]["k"]
                self.parser.read_dict({"a": {"k": work.parsed()}})
                return self.parser["a"]["k"]

        keyword, inserted, parsed = Service().keyword, Service().inserted, Service().parsed
        DELEGATED, GIVEN, FETCHED = [], Service(), {}

        def _fill():
            bisect.insort(DELEGATED, work.delegated())

        def delegated():
            if not DELEGATED:
                _fill()
            return DELEGATED[0]

        def _given(service):
            if not hasattr(service, "extra"):
                service.extra = work.given()
            return service.extra

        given = functools.partial(_given, GIVEN)

        def fetched():
            return FETCHED.get("k") or dict.setdefault(FETCHED, "k", work.fetched())

        class Items(dict):
            def items(self):
                if "k" not in self:
                    dict.__setitem__(self, "k", work.items())
                return self["k"]

        items = Items().items

        def outside():
            return HOLDER.filled or HOLDER.fill()

        class Holder:
            _lazy = _classy = filled = None

            def fill(self):
                self.filled = self.filled or work.outside()
                return self.filled

            def lazy(self):
                if self._lazy is None:
                    self._lazy = work.lazy()
                return self._lazy

            @functools.cached_property
            def prop(self):
                return work.prop()

            @classmethod
            def classy(cls):
                cls._classy = cls._classy or work.classy()
                return cls._classy

        class Slotted:
            __slots__ = ("value",)

            def get(self):
                if not hasattr(self, "value"):
                    self.value = work.slots()
                return self.value

        HOLDER, SLOTTED = Holder(), Slotted()
        lazy, classy, slots = HOLDER.lazy, Holder.classy, SLOTTED.get

        def prop():
            return HOLDER.prop

        def imported():
            return AT_IMPORT
    """,
    "app/brief.py": """
        import functools

        def label():
            return "label"

        LABEL = label()

        class Brief:
            @functools.cached_property
            def value(self):
                return "brief"

        class Wide:
            @functools.cached_property
            def value(self):
                return "wide"
    """,
    "app/pages.py": """
        import jinja2

        PAGES = jinja2.Environment(loader=jinja2.FileSystemLoader("data"), auto_reload=False)
    """,
    "data/rates.json": '{"rate": 3}',
    "app/fast.py": """
        def jit(function):
            return lambda: "translated"

        @jit
        def compiled():
            return "compiled"
    """,
    "app/spare.py": "",
    "data/shape.bin": "1",
    "data/page.html": "page",
    "data/unread.json": "{}",
    "data/steps/1.sql": "",
    "tests/guide.txt": ">>> from app.limits import MOST\n>>> MOST\n5\n",
    "tests/test_a_limits.py": """
        from app import by_name
        from app.limits import MOST

        def test_constant():
            assert MOST == 5
    """,
    "tests/test_b_exports.py": """
        import importlib

        from app.exports import Box

        def test_reexport():
            assert Box.size == 7

        def test_by_name():
            assert importlib.import_module("app." + "by_name").LEVEL == 1
    """,
    "tests/test_plain.py": """
        import importlib.util
        import multiprocessing
        import os
        import sys
        import threading

        import pytest

        from app import fast, plain

        def test_calls_helper():
            plain.helper()

        def test_checks_helper():
            assert plain.helper() == 2

        def test_file():
            assert plain.rate() == 3

        def test_listing():
            assert plain.steps() == ["1.sql"]

        def test_absent():
            assert not plain.has_override()

        def test_variable():
            assert plain.mode() == "usual"

        def test_optional():
            assert plain.optional() is None

        def test_own_files(tmp_path):
            (tmp_path / "note").write_text(os.path.expanduser("~"))
            assert (tmp_path / "note").read_text()

        def test_unseen():
            assert fast.compiled() and plain.in_c()
            assert importlib.util.find_spec("app.spare")

        def test_thread():
            thread = threading.Thread(target=plain.in_thread)
            thread.start()
            thread.join()

        @pytest.mark.filterwarnings("ignore")
        def test_fork():
            method = "fork" if sys.platform == "linux" else "spawn"
            child = multiprocessing.get_context(method).Process(target=plain.in_fork)
            child.start()
            child.join()
    """,
    "tests/test_fixtures.py": """
        import pytest

        from app import brief, plain

        @pytest.fixture(scope="module")
        def wide():
            yield plain.for_fixture(), brief.Wide()
            plain.for_teardown()

        class Asker:
            found = None

            def ask(self, request):
                self.found = self.found or request.getfixturevalue("wide")
                return self.found

        def test_sets_up(request):
            assert Asker().ask(request)[1].value == "wide"

        def test_reuses(request):
            assert request.getfixturevalue("wide")[1].value == "wide"

        def test_brief():
            assert brief.Brief().value == "brief"
    """,
    "tests/test_parameters.py": """
        import pytest

        from app import plain

        @pytest.mark.parametrize("word", plain.for_parameters())
        def test_word(word):
            assert word
    """,
    "tests/test_children.py": """
        import subprocess
        import sys

        import pytest

        @pytest.fixture(scope="module")
        def server():
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
            with subprocess.Popen([sys.executable, "app/server.py"], **pipes) as child:
                yield child

        def ask(server):
            server.stdin.write("ping\\n")
            return server.stdout.readline().strip()

        def test_cli():
            assert subprocess.check_output([sys.executable, "-m", "app.cli"]).strip() == b"hello"

        def test_asks_first(server):
            assert ask(server) == "pong"

        def test_asks_again(server):
            assert ask(server) == "pong"

        def test_untraced():
            subprocess.run([sys.executable, "-I", "-S", "-c", "pass"], check=True)
    """,
    "tests/test_traps.py": """
        import pytest

        from app import keep, pages, work

        NAMES = [name for name in vars(work) if not name.startswith("_")]

        # One test each, or a trap that passes on all of a test's inputs would hide the others.
        @pytest.mark.parametrize("name", NAMES)
        def test_warms(name):
            getattr(work, name)()
            getattr(keep, name)()

        @pytest.mark.parametrize("name", NAMES)
        def test_checks(name):
            assert getattr(keep, name)() == name

        @pytest.mark.parametrize("turn", [1, 2])
        def test_page(turn):
            assert pages.PAGES.get_template("page.html").render() == "page"
    """,
}
TRAPS = [line[4:-3] for line in FILES["app/work.py"].splitlines() if line.startswith("def ")]
TESTS = 25 + 2 * len(TRAPS)
PLAIN = {
    *"test_calls_helper test_checks_helper test_file test_listing test_absent test_variable".split(),  # noqa: SIM905
    *"test_optional test_own_files test_thread test_fork test_sets_up test_reuses test_brief".split(),  # noqa: SIM905
    "test_unseen",
    "test_word[one]",
    "guide.txt",
}
LIMITS = {"test_constant", "test_reexport", "test_by_name", "guide.txt"}


@pytest.fixture(scope="module")
def recorded(new_project):
    project = new_project().write(FILES)
    temporary = project.root.parent / "temporary"
    temporary.mkdir()
    project.env["TMPDIR"] = str(temporary)
    assert len(project.ran("--workers", "1")) == TESTS
    return project


def test_nothing_is_selected_and_pytest_does_not_start(recorded):
    run = recorded.changed()
    assert (run.code, run.statuses) == (0, {"unit": "unaffected"}), run
    assert run.layer("unit")["commands"] == []


@pytest.mark.parametrize(
    ("file", "old", "new", "tests", "reason"),
    [
        (
            "app/plain.py",
            "1 + step",
            "2 + step",
            {"test_calls_helper", "test_checks_helper"},
            "helper changed",
        ),
        ("app/plain.py", '"unused"', '"still unused"', set(), ""),
        ("app/plain.py", "step=1", "step=2", PLAIN, "app/plain.py: the text outside"),
        ("app/plain.py", "Adds.", "Sums.", PLAIN, "app/plain.py: the text outside"),
        ("app/plain.py", '"thread"', "0", {"test_thread"}, "in_thread"),
        ("app/plain.py", '"fork"', "0", {"test_fork"}, "in_fork"),
        ("app/plain.py", '"fixture"', "0", {"test_sets_up", "test_reuses"}, "for_fixture"),
        ("app/plain.py", '"teardown"', "0", {"test_sets_up", "test_reuses"}, "for_teardown"),
        ("app/plain.py", '["one"]', '["two"]', {"test_word[one]"}, "for_parameters"),
        ("app/brief.py", '"brief"', "0", {"test_brief"}, "Brief.value"),
        ("app/brief.py", '"wide"', "0", {"test_sets_up", "test_reuses"}, "Wide.value"),
        ("app/brief.py", '"label"', "0", {"test_sets_up", "test_reuses", "test_brief", "guide.txt"}, "label"),
        ("app/limits.py", "MOST = 5", "MOST = 6", LIMITS, "app/limits.py"),
        ("app/limits.py", "size = 7", "size = 8", LIMITS, "app/limits.py"),
        ("app/limits.py", "", None, LIMITS, "app/limits.py was deleted"),
        ("app/by_name.py", "1", "2", {"test_constant", "test_by_name", "guide.txt"}, "app/by_name.py"),
        ("app/cli.py", "hello", "bye", {"test_cli"}, "main changed"),
        # Python reads a script as a file too, so either its text or its function may be the reason.
        ("app/server.py", "pong", "pang", {"test_asks_first", "test_asks_again"}, "app/server.py"),
        ("data/rates.json", "3", "4", {"test_file"}, "data/rates.json changed"),
        ("data/rates.json", "", None, {"test_file"}, "data/rates.json was deleted"),
        ("data/steps/2.sql", None, "", {"test_listing"}, "the listing of data/steps/"),
        ("data/override.json", None, "{}", {"test_absent"}, "data/override.json was added"),
        ("data/shape.bin", "1", "2", {"test_unseen"}, "data/shape.bin changed"),
        ("app/spare.py", "", None, {"test_unseen"}, "app/spare.py was deleted"),
        ("data/unread.json", "{}", "[]", set(), ""),
        ("tests/guide.txt", "5", "6", {"guide.txt"}, "tests/guide.txt changed"),
        ("tests/test_plain.py", "rate() == 3", "rate() == 4", {"test_file"}, "test_file changed"),
    ],
)
def test_an_edit_selects_its_users_and_no_others(recorded, file, old, new, tests, reason):
    with recorded.edited(file, old, new):
        selected = recorded.selected()
    # A program that cannot be traced may have read anything.
    assert selected.pop("test_untraced")
    assert set(selected) == tests
    assert all(reason in each for each in selected.values()), selected


@pytest.mark.parametrize(
    ("file", "old", "new", "test"),
    [
        *(("app/work.py", f"'{name}'", "None", f"test_checks[{name}]") for name in TRAPS),
        ("data/page.html", "page", "leaf", "test_page[2]"),
        ("app/fast.py", '"compiled"', "0", "test_unseen"),
        ("app_extras.py", None, "", "test_optional"),
        ("tests/conftest.py", None, "", "test_file"),
        ("pytest.ini", "= error", "= ignore", "test_file"),
        ("tests/test_a_limits.py", "def test", "by_name.LEVEL = 2\n\ndef test", "test_by_name"),
    ],
)
def test_an_edit_reaches_a_test_that_never_ran_it(recorded, file, old, new, test):
    with recorded.edited(file, old, new):
        assert test in recorded.selected()


@pytest.mark.parametrize("name", ["single", "table", "put", "lazy", "keyword", "given"])
def test_kept_work_is_no_input_of_a_test_that_cannot_reach_it(recorded, name):
    with recorded.edited("app/work.py", f"'{name}'", "None"):
        assert not {"test_constant", "test_file"} & recorded.selected().keys()


def test_only_a_variable_that_was_read_selects(recorded):
    selected = recorded.selected(env={"APP_MODE": "odd", "UNREAD": "1"})
    assert selected == {
        "test_variable": "the variable APP_MODE changed",
        "test_untraced": "the environment changed",
    }


def test_line_endings_and_a_byte_order_mark_are_no_change(recorded):
    path = recorded.root / "app/plain.py"
    with recorded.edited("app/plain.py", "", ""):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
        assert set(recorded.selected()) == {"test_untraced"}


@pytest.mark.parametrize(
    "args", [["--workers", "2"], ["--workers", "2", "--spawn"]], ids=["forked", "spawned"]
)
def test_workers_record_the_same(project, args):
    project.write(FILES)
    assert len(project.ran(*args)) == TESTS
    assert project.selected() == {}
    project.edit("app/cli.py", "hello", "bye")
    project.edit("app/plain.py", "1 + step", "2 + step")
    assert project.ran(*args, code=1) == {
        "test_cli",
        "test_calls_helper",
        "test_checks_helper",
        "test_untraced",
    }
