import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from harness import is_gone, wait_for
from nox_layers.errors import UserError
from nox_layers.services import scratch
from nox_layers.services.lifecycle import Service, ServiceError
from nox_layers.system.processes import Child

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs setsid")
posix = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals")

OWNER = """
import os, sys, time
from nox_layers.services.lifecycle import Service
from nox_layers.services.scratch import Scratch

folder = Scratch()
scripts = {"stubborn": "trap '' TERM; sleep 600", "detached": "setsid sleep 600 & sleep 600"}
command = ["sh", "-c", scripts.get(sys.argv[-1], "sleep 600")]
service = Service("s", command, env=os.environ, cwd="/", log=folder.path / "log", scratch=folder, grace=0.2)
if "fork" in sys.argv and not os.fork():
    sys.stdin.read()
    os._exit(0)
print(service.pid, folder.path, flush=True)
sys.stdin.read()
"""


@pytest.fixture(autouse=True)
def _own_scratch(tmp_path, monkeypatch):
    monkeypatch.setenv(scratch.VARIABLE, str(tmp_path))


@pytest.fixture
def start(tmp_path):
    def start(code):
        return Service(
            "shop", [sys.executable, "-c", code], env=os.environ, cwd=tmp_path, log=tmp_path / "log"
        )

    return start


@pytest.fixture
def owner():
    started = []

    def start(*args):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        started.append(subprocess.Popen([sys.executable, "-c", OWNER, *args], text=True, **pipes))
        pid, folder = started[-1].stdout.readline().strip().split(" ", 1)
        return started[-1], int(pid), Path(folder)

    yield start
    for process in started:
        with process:
            process.kill()


def test_start_ready_stop_keeps_the_log(start, tmp_path):
    with start("import time; print('up', flush=True); time.sleep(600)") as service:
        assert service.ready(service.tail, 60) == "up"
    assert is_gone(service.pid)
    assert (tmp_path / "log").read_text() == "up\n"
    assert not list(tmp_path.glob("nox-layers*/*"))


def test_failures_quote_only_this_start(start):
    with pytest.raises(ServiceError, match=r"(?s)shop exited with status 1;.*first"):
        start("exit('first')").finish(60)
    with (
        start("exit('second')") as service,
        pytest.raises(ServiceError, match="before it was ready") as error,
    ):
        service.ready(lambda: False, 60)
    assert str(error.value).endswith("ends:\nsecond")


def test_each_step_has_a_time_limit(start):
    with start("import time; time.sleep(600)") as service:
        with pytest.raises(ServiceError, match=r"not ready after 0.1s \(wait longer\)"):
            service.ready(lambda: os.stat("absent"), 0.1, "wait longer")
        with pytest.raises(ServiceError, match=r"did not finish in 0\.1s"):
            service.finish(0.1)
        assert is_gone(service.pid)


@posix
@pytest.mark.parametrize("how", ["plain", "stubborn", "fork"])
def test_a_service_ends_with_its_owner(owner, how):
    process, pid, folder = owner(how)
    process.kill()
    wait_for(lambda: is_gone(pid) and not scratch.is_live(folder))


@linux
def test_what_a_service_detached_ends_with_its_owner(owner):
    process, pid, _ = owner("detached")
    family = psutil.Process(pid).children
    (stray,) = wait_for(lambda: [child.pid for child in family() if os.getsid(child.pid) != pid])
    process.kill()
    wait_for(lambda: is_gone(stray), 10)


@linux
@pytest.mark.parametrize("keeps_daemons", [False, True])
def test_a_daemon_ends_with_the_child_that_started_it_unless_it_is_kept(keeps_daemons):
    command = ["setsid", "--fork", "sh", "-c", "echo $$; exec sleep 600"]
    with Child(
        command, env=os.environ, cwd="/", keeps_daemons=keeps_daemons, stdout=subprocess.PIPE
    ) as child:
        daemon = psutil.Process(int(child.process.stdout.readline()))
        child.process.stdout.close()
    assert is_gone(daemon.pid) != keeps_daemons
    if keeps_daemons:
        daemon.kill()


@posix
def test_a_child_ends_though_its_owner_died_before_telling_the_watchdog():
    dying = """if True:
        import os, subprocess
        from nox_layers.system import processes
        processes.Watchdog.watch = lambda self, pid: (print(pid, flush=True), os._exit(1))
        processes.Child(["sleep", "600"], env=os.environ, cwd="/", stdout=subprocess.DEVNULL)
    """
    pid = int(subprocess.run([sys.executable, "-c", dying], stdout=subprocess.PIPE).stdout)
    wait_for(lambda: is_gone(pid), 10)


@posix
def test_the_sweep_ends_dead_runs_and_spares_live_ones(owner):
    (dead, orphan, left), (_, spared, kept) = owner(), owner()
    for child in psutil.Process(dead.pid).children():
        if child.pid != orphan:
            child.kill()
    dead.kill()
    dead.wait()
    # As if a dead run's process id had since gone to another process.
    (note,) = left.glob(".family-*")
    (left / f".family-{spared}").write_text("another start time " + note.read_text())
    (left / ".family-0").touch()
    (left / "sealed").mkdir()
    (left / "sealed/file").touch()
    (left / "sealed").chmod(0o500)
    assert not is_gone(orphan)

    scratch.sweep()

    assert is_gone(orphan) and not left.exists()
    assert not is_gone(spared) and scratch.is_live(kept)


@posix
def test_a_link_in_place_of_the_scratch_folder_is_refused(tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / f"nox-layers-{os.geteuid()}").symlink_to(tmp_path / "mine")
    with pytest.raises(UserError, match="NOX_LAYERS_SCRATCH"):
        scratch.Scratch()
