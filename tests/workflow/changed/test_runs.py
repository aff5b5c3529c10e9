"""What `changed` remembers from one run to the next."""

import json
import os
import signal
import sys

import pytest

from harness import wait_for

ALL = {"test_first", "test_gross", "test_net"}
STORE = ".nox/layers/cache/jobs/unit/traces"
WAITS = """
    import pathlib, time

    def test_waits():
        pathlib.Path("{0}/started").touch()
        while not pathlib.Path("{0}/go").exists():
            time.sleep(0.02)
"""


def test_a_failure_stays_selected_until_it_passes(shop):
    assert shop.changed("--dry-run").stdout == "unit: every test: nothing is recorded yet\n"
    assert shop.ran() == ALL
    # The same size and the same time stamp, which is all that cached bytecode is checked by.
    prices = shop.root / "shop/prices.py"
    stamp = prices.stat().st_mtime_ns
    shop.edit("shop/prices.py", "12", "13")
    os.utime(prices, ns=(stamp, stamp))
    assert shop.ran(code=1) == {"test_gross"}
    assert shop.selected() == {"test_gross": "it failed last time"}
    shop.edit("shop/prices.py", "13", "12")
    os.utime(prices, ns=(stamp, stamp))
    assert shop.ran() == {"test_gross"}
    assert shop.ran() == set()


def test_new_moved_and_deleted_test_files(shop):
    shop.ran()
    shop.write({"tests/deep/test_new.py": "import pytest\n\n@pytest.mark.always_run\ndef test_new(): pass\n"})
    assert "tests/deep was added" in shop.changed("--dry-run").stdout
    assert shop.ran() == {"test_new"}
    assert shop.selected() == {"test_new": "it is marked always_run"}
    (shop.root / "tests/deep/test_new.py").unlink()
    assert shop.changed().statuses == {"unit": "unaffected"}
    assert shop.changed("--dry-run").stdout == "unit: unaffected\n"


def test_a_filtered_run_forgets_nothing(shop):
    assert shop.ran("tests/test_prices.py::test_net") == {"test_net"}
    assert shop.ran("-k", "gross") == {"test_gross"}
    assert shop.ran() == {"test_first"}
    shop.edit("shop/prices.py", "def gross", "RATE = 2\n\ndef gross")
    assert shop.ran("-k", "net") == {"test_net"}
    assert set(shop.selected()) == {"test_gross"}
    assert set(shop.selected("-W", "error")) == ALL


def test_a_syntax_error_and_a_damaged_store_run_more(shop):
    shop.ran()
    with shop.edited("shop/authors.py", "first():", "first(:"):
        for _ in range(2):
            run = shop.changed()
            assert run.code == 1, run
        assert "shop/authors.py cannot be parsed (line 1" in run.output
    assert shop.ran() == set()
    store = shop.root / STORE
    good = store.read_bytes()
    for content, why in [
        (good[:-9], "damaged"),
        (b"", "damaged"),
        (good.replace(b"\n", b"0\n", 1), "another version"),
    ]:
        store.write_bytes(content)
        assert why in shop.changed("--dry-run").stdout
    assert shop.ran() == ALL


def test_red_without_a_failed_test_stays_red(shop):
    crash = "import os\n\ndef test_crash():\n    os._exit(0)\n"
    unclean = "import atexit, os\n\ndef test_unclean():\n    atexit.register(os._exit, 3)\n"
    shop.ran()
    for text in (crash, unclean):
        with shop.edited("tests/test_odd.py", None, text):
            assert [shop.changed().statuses for _ in range(2)] == [{"unit": "incomplete"}] * 2
    assert shop.ran() == set()


def test_a_layer_that_only_skips_never_turns_green(project):
    project.write({"tests/test_a.py": "import pytest\n\ndef test_a():\n    pytest.skip()\n"})
    assert [project.changed().code for _ in range(2)] == [1, 1]


@pytest.mark.skipif(sys.platform == "win32", reason="sends signals")
def test_signals_and_an_edit_during_two_runs_at_once(shop):
    signals = shop.root / ".nox"  # Anywhere else, the files that steer the test would be its inputs.
    shop.write({"tests/test_waits.py": WAITS.format(signals)})

    def start():
        (signals / "started").unlink(missing_ok=True)
        process = shop.start("-s", "changed", "--", "--workers", "1")
        wait_for((signals / "started").exists)
        return process

    for number in (signal.SIGINT, signal.SIGKILL):
        process = start()
        process.send_signal(number)
        assert shop.finish(process).code != 0
        assert set(shop.selected()) == {"test_waits"}

    shop.edit("shop/prices.py", "12", "6 * 2")
    both = [start(), start()]
    shop.edit("shop/prices.py", "6 * 2", "13")
    (signals / "go").touch()
    assert [shop.finish(process).code for process in both] == [0, 0]
    assert shop.ran(code=1) == {"test_gross"}


def test_command_manual_gated_and_check_layers(shop):
    script = "import pathlib, sys; sys.exit('bad' in pathlib.Path('app.ts').read_text())"
    shop.write(
        {
            "pyproject.toml": f"""
                [tool.ruff]
                [tool.nox-layers.layers.web]
                cwd = "front"
                command = ["python", "-c", {json.dumps(script)}]
                [tool.nox-layers.layers.keyed]
                paths = ["tests/keyed"]
                needs-env = ["ABSENT_KEY"]
            """,
            "front/app.ts": "import {x} from '../common/x'\n",
            "common/x.ts": "",
            "tests/keyed/test_keyed.py": "def test_keyed(): assert False\n",
            "tests/live/test_live.py": "def test_live(): assert False\n",
        }
    )
    run = shop.changed()
    statuses = {"unit": "passed", "web": "passed", "keyed": "gated", "live": "not-selected"}
    assert run.code == 0, run
    assert statuses.items() <= run.statuses.items()
    assert run.statuses.get("lint", "not-selected") == "not-selected"
    assert run.layer("live")["reason"].startswith("affected, but not run: paid")
    assert "ABSENT_KEY" in run.layer("keyed")["reason"]

    shop.edit("shop/prices.py", "12", "6 * 2")
    assert shop.changed().statuses["web"] == "unaffected"
    for file, old, new in [("common/x.ts", "", "// x"), ("front/new.ts", None, "")]:
        with shop.edited(file, old, new):
            assert f"web: its command: {file}" in shop.changed("--dry-run").stdout
    shop.edit("front/app.ts", "{x}", "{bad}")
    for _ in range(2):
        assert {"unit": "unaffected", "web": "failed"}.items() <= shop.changed().statuses.items()


def test_coverage_is_as_without_tracing(shop):
    pytest.importorskip("pytest_cov")
    shop.edit("pytest.ini", "\n", "\naddopts = --cov=shop --cov-branch --cov-fail-under=100\n")
    assert shop.ran() == ALL
    shop.edit("shop/prices.py", "12", "6 * 2")
    assert shop.ran() == {"test_gross"}


def test_a_test_that_stops_the_tracer_depends_on_everything(shop):
    blind = """
        import sys

        def test_blind():
            sys.settrace(None)
            sys.setprofile(None)
            if hasattr(sys, "monitoring"):
                sys.monitoring.set_events(3, 0)
    """
    shop.write({"tests/test_z_blind.py": blind}).ran("--workers", "1")
    shop.edit("shop/prices.py", "12", "6 * 2")
    assert "test_blind" in shop.selected()


def test_what_the_build_wrote_is_no_change_during_the_run(shop):
    build = ["python", "-c", "import shutil; shutil.copytree('pages', 'dist', dirs_exist_ok=True)"]
    files = {
        "pyproject.toml": f"[tool.nox-layers.layers.unit]\npaths = ['tests']\nbuild = [{json.dumps(build)}]",
        "pages/index.html": "old",
        "tests/test_page.py": "import pathlib\n\ndef test_page(): assert pathlib.Path('dist/index.html').read_text()",
    }
    assert "test_page" in shop.write(files).ran()
    assert shop.selected() == {}


def test_a_new_package_selects_everything(shop):
    assert shop.ran(venv=True) == ALL
    assert shop.ran(venv=True) == set()
    installed = next((shop.root / ".nox/unit").rglob("site-packages"))
    shop.write({"requirements.txt": "iniconfig\nsix\n"})
    assert set(shop.selected(venv=True).values()) == {"the interpreter or a package changed"}
    assert not (installed / "six.py").exists(), "a dry run installs nothing"


@pytest.mark.skipif(sys.platform == "win32", reason="sends signals")
def test_watch_runs_again_on_save(shop, tmp_path):
    log = tmp_path / "log"
    with log.open("w") as output:
        process = shop.start("-s", "changed", "--", "--watch", stdout=output, stderr=output)
    try:
        wait_for(lambda: "watching for changes" in log.read_text())
        assert "3 passed" in log.read_text()
        shop.edit("shop/prices.py", "12", "13")
        wait_for(lambda: log.read_text().count("watching for changes") == 2)
        assert "failed: tests/test_prices.py::test_gross" in log.read_text()
    finally:
        process.send_signal(signal.SIGINT)
    assert shop.finish(process).code == 0
    assert "Traceback" not in log.read_text()


def test_a_file_written_and_read_outside_any_test_loses_no_input(shop):
    conftest = """
        import pathlib, tempfile

        with tempfile.TemporaryDirectory() as folder:
            pathlib.Path(folder, "note").write_text("")
            pathlib.Path(folder, "note").read_text()
    """
    assert shop.write({"tests/conftest.py": conftest}).ran() == ALL
    shop.edit("pytest.ini", "\n", "\nxfail_strict = true\n")
    assert set(shop.selected()) == ALL


def test_a_conftest_far_from_the_selected_tests_is_still_loaded(shop):
    far = "import shop.prices\n\nshop.prices.RATE = 1\n"
    shop.edit("shop/prices.py", "12", "12 * RATE")
    shop.write(
        {"tests/far/away/conftest.py": far, "tests/far/away/test_far.py": "def test_far(): pass"}
    ).ran()
    shop.edit("shop/prices.py", "12", "6 * 2")
    assert shop.ran() == {"test_gross"}
    assert shop.ran() == set()


@pytest.mark.skipif(sys.platform == "win32", reason="has no executable bit")
def test_a_file_s_mode_is_an_input(shop):
    tests = """
        import os, subprocess

        def test_shell():
            subprocess.run(["bin/tool.sh"], check=True)

        def test_python():
            subprocess.run(["./tool.py"], cwd="bin", check=True)

        def test_access():
            assert os.access("bin/tool.py", os.X_OK)

        def test_open_file():
            with open("bin/tool.sh") as file:
                assert os.fstat(file.fileno()).st_mode & 0o100
    """
    tools = {"bin/tool.sh": "#!/bin/sh\n", "bin/tool.py": "#!/usr/bin/env python\n"}
    shop.write({"tests/test_tools.py": tests, **tools})
    shop.env["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), shop.env["PATH"]])
    for tool in tools:
        (shop.root / tool).chmod(0o755)
    shop.ran()
    for tool, users in zip(tools, [{"test_open_file"}, {"test_python", "test_access"}], strict=True):
        (shop.root / tool).chmod(0o644)
        assert set(shop.selected()) == {"test_shell", *users}
        (shop.root / tool).chmod(0o755)


def test_layers_can_be_named(shop):
    shop.write({"tests/workflow/test_flow.py": "def test_flow(): pass"})
    assert shop.changed("workflow").statuses == {"workflow": "passed", "unit": "not-selected"}
    assert shop.changed("workflow").statuses["workflow"] == "unaffected"
    run = shop.changed("unti")
    assert (run.code, "Did you mean 'unit'" in run.stderr) == (1, True), run
