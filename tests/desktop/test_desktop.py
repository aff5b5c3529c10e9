import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from PIL import Image

from harness import is_gone, wait_for
from manual import examples
from nox_layers.services.display import virtual_display

BLUE = (0x20, 0x40, 0x80)


@pytest.fixture(scope="module")
def tk_python():
    for python in (sys.executable, "/usr/bin/python3"):
        if subprocess.run([python, "-c", "import tkinter"], capture_output=True).returncode == 0:
            return python
    pytest.fail("these tests need a Python with tkinter (on Debian: apt-get install python3-tk)")


@pytest.fixture
def notes(project, tk_python):
    """Writes a project whose desktop layer launches the Tk program."""

    def write(tests, keys='window = "notes [1.0] é"'):
        table = f"[tool.nox-layers.layers.desktop]\nprogram = {json.dumps([tk_python, 'notes.py'])}\n{keys}"
        program = Path(__file__).with_name("notes.py").read_bytes()
        return project.write(
            {"pyproject.toml": table, "notes.py": program, "tests/desktop/test_it.py": tests}
        )

    project.env.pop("DISPLAY", None)
    return write


def launches(project):
    return [line.split() for line in (project.root / "pids.txt").read_text().splitlines()]


def screenshots(run):
    layer = run.layer("desktop")
    folder = run.root / ".nox/layers" / run.report["folder"] / layer["folder"]
    shots = [finding for finding in layer["findings"] if finding["kind"] == "screenshot"]
    return [Image.open(folder / shot["path"]).convert("RGB") for shot in shots]


def test_a_real_program_is_launched_driven_photographed_and_ended(notes):
    project = notes("""
        def test_typing(desktop):
            assert desktop.title == "Notes [1.0] é"
            desktop.click(50, 25)
            desktop.type("--tea & café")
            desktop.press("Return")
            desktop.wait_for_text("saved --tea & café")

        def test_a_second_window(desktop):
            assert "saved" not in desktop.log()
            desktop.click(30, 70)
            desktop.wait_for_window("About")
            assert desktop.title == "About"

        def test_quitting(desktop):
            desktop.press("ctrl+q")
            assert desktop.wait_for_exit() == 0

        def test_failing(desktop):
            desktop.restart("#ff0000")
            assert False

        def test_a_crash_that_the_test_ignores(desktop):
            desktop.click(30, 120)
            while desktop.running:
                pass

        def test_the_usual_program_is_back(desktop):
            assert desktop.screenshot().size == (320, 200)
            assert desktop.screenshot().getpixel((300, 180)) == (0x20, 0x40, 0x80)
    """)
    run = project.nox("-s", "desktop")
    failures = {
        failure["id"].split("::")[1]: failure["message"] for failure in run.layer("desktop")["failures"]
    }
    assert set(failures) == {"test_failing", "test_a_crash_that_the_test_ignores"}, run
    assert "out of ink" in failures["test_a_crash_that_the_test_ignores"]
    start, failed, _ = screenshots(run)
    assert (start.size, start.getpixel((340, 210)), failed.getpixel((340, 210))) == (
        (1280, 800),
        BLUE,
        (255, 0, 0),
    )
    assert all(is_gone(int(pid)) for pid, _ in launches(project))


def test_on_a_display_that_is_there_only_the_window_is_photographed(notes, tmp_path):
    project = notes("def test_it(desktop): assert desktop.running", 'ready-text = "notes are ready"')
    with virtual_display(os.environ, tmp_path / "display.log") as theirs:
        run = project.nox("-s", "desktop", env=theirs)
        stranger = subprocess.run(
            ["xdotool", "getmouselocation"], env=os.environ | theirs | {"XAUTHORITY": "/none"}
        )
    assert run.code == 0, run
    assert launches(project)[0][1] == theirs["DISPLAY"]
    assert [shot.size for shot in screenshots(run)] == [(320, 200)]
    assert stranger.returncode != 0


def test_a_program_that_never_gets_ready_fails_the_layer_once(notes):
    tests = "def test_one(): pass\ndef test_two(): pass"
    project = notes(tests, 'window = "Letters"\nready-timeout = "0.5s"')
    run = project.nox("-s", "desktop")
    assert run.statuses["desktop"] == "failed", run
    assert "no window has 'Letters' in its title" in run.output
    assert run.layer("desktop")["counts"] == {"passed": 0, "failed": 1, "skipped": 0, "not_run": 1}

    run = notes(tests).write({"notes.py": "exit('no licence')"}).nox("-s", "desktop")
    assert "exited with status 1 before it was ready" in run.layer("desktop")["failures"][0]["message"]
    assert "no licence" in run.output


def test_without_xvfb_the_layer_is_gated(notes, tmp_path):
    run = notes("def test_it(): pass").nox("-s", "desktop", env={"PATH": str(tmp_path)})
    assert (run.code, run.statuses["desktop"]) == (1, "gated"), run
    assert "apt-get install xvfb xdotool" in run.output


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_nothing_outlives_the_run(notes, number):
    project = notes("import time\ndef test_it():\n    open('started', 'w').close()\n    time.sleep(600)")
    nox = project.start("-s", "desktop")
    wait_for((project.root / "started").exists)
    family = psutil.Process(nox.pid).children(recursive=True)
    assert "Xvfb" in [process.name() for process in family]
    assert int(launches(project)[0][0]) in [process.pid for process in family]
    nox.send_signal(number)
    assert project.finish(nox).code != 0
    wait_for(lambda: all(is_gone(process.pid) for process in family))


def test_the_manuals_example_passes(notes):
    run = notes("\n".join(examples("docs/desktop.md", "python")), 'window = "Notes"').nox("-s", "desktop")
    assert (run.code, run.layer("desktop")["counts"]["passed"]) == (0, 1), run
