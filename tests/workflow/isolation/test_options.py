import pytest

from isolation_stub import http_stub


@pytest.fixture
def stub():
    with http_stub() as server:
        yield server


def test_instant_sleep_and_reset(project):
    project.write(
        {
            "pyproject.toml": """
                [tool.nox-layers.layers.unit]
                paths = ["tests"]
                marker = "network"
                instant-sleep = true
                reset = ["shop:JOBS", "shop:price", "shop.forget"]
            """,
            "tests/shop.py": """
                import functools
                from time import sleep
                JOBS, forgotten = {}, []
                price = functools.cache(lambda: object())
                def forget():
                    forgotten.append(1)
            """,
            "tests/test_it.py": """
                import subprocess, sys, threading, time
                import pytest, shop

                def waited(seconds):
                    start = time.monotonic()
                    shop.sleep(seconds)
                    return time.monotonic() - start >= seconds

                @pytest.fixture(scope="module")
                def server_waited():
                    return waited(0.02)

                def test_only_the_own_thread_is_instant(clock, server_waited):
                    start, seen = time.time(), []
                    job = clock.every("1h", int)
                    thread = threading.Thread(target=lambda: seen.append(waited(0.02)))
                    thread.start(), thread.join()
                    subprocess.run([sys.executable, "-c", ""], timeout=60)
                    assert not waited(7200)
                    assert (seen, server_waited, time.time() - start, job.runs) == ([True], True, 7200, 2)
                    clock.advance("365d")

                @pytest.mark.network
                def test_real_on_the_network():
                    assert waited(0.02)

                @pytest.mark.parametrize("number", [1, 2])
                def test_reset(number):
                    assert (shop.JOBS, shop.price.cache_info().currsize) == ({}, 0)
                    assert shop.forgotten
                    shop.forgotten.clear()
                    shop.JOBS["queued"] = shop.price()
            """,
        }
    )
    run = project.nox("-s", "unit")
    assert run.code == 0, run
    unit = run.layer("unit")
    assert max(unit["seconds"], *(test["seconds"] for test in unit["slowest"])) < 3600


@pytest.mark.parametrize(
    ("line", "form"),
    [
        ('allow-hosts = ["http://db.test"]', "host:port"),
        ('reset = ["shop/jobs.py"]', "package.module:name"),
        ('reset = ["json:missing"]', "package.module:name"),
        ('reset = ["json:__name__"]', "a container to clear"),
    ],
)
def test_a_bad_entry_is_named_with_the_valid_form(project, line, form):
    project.write({"pyproject.toml": f"[tool.nox-layers]\n{line}", "tests/test_it.py": "def test_it(): pass"})
    run = project.nox("-s", "unit")
    assert run.code != 0
    assert repr(line.split('"')[1]) in run.output
    assert form in run.output
    assert "Traceback" not in run.output


def test_the_libraries_come_only_with_their_use(project, stub):
    project.write(
        {
            "tests/test_it.py": """
                import importlib.util, os, time, urllib.request
                import pytest

                def test_neither():
                    assert not any(map(importlib.util.find_spec, ["time_machine", "cronsim", "vcr", "yaml"]))

                def test_clock(clock):
                    clock.set("2030-01-01")
                    job = clock.cron("0 * * * *", int)
                    clock.advance("90m")
                    assert (job.runs, time.gmtime()[:5]) == (1, (2030, 1, 1, 1, 30))

                def test_cassette():
                    assert urllib.request.urlopen(os.environ["STUB"]).read() == b"hello"
            """,
            "tests/cassettes/test_it/test_cassette.yaml": f"""
                interactions:
                - request: {{method: GET, uri: "{stub.url}", body: null, headers: {{}}}}
                  response: {{status: {{code: 200, message: OK}}, headers: {{}}, body: {{string: hello}}}}
                version: 1
            """,
        }
    )
    run = project.nox("-s", "unit", env={"STUB": stub.url}, venv=True)
    assert (run.code, run.layer("unit")["counts"]["passed"]) == (0, 3), run
