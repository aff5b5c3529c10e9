"""Whole runs with a real Chromium. Each checks many things, as a browser is slow to start."""

import os
import select
import shlex
import signal
import socket
import sys
import zipfile
from urllib.request import urlopen

import psutil
import pytest

from harness import is_gone, wait_for


def evidence(run, job="e2e[chromium]"):
    """The files of each test, by its name and then their kind."""
    record, found = run.layer(job), {}
    folder = run.root / ".nox/layers" / run.report["folder"] / record["folder"]
    for finding in record["findings"]:
        if finding.get("path"):
            found.setdefault(short(finding["test"]), {})[finding["kind"]] = folder / finding["path"]
    return found


def failures(run):
    return {short(test["id"]): test["message"] for test in run.layer("e2e[chromium]")["failures"]}


def short(test):
    return test.partition("::")[2].partition("[")[0]


def test_each_test_starts_fresh_and_a_login_is_reused(notes):
    tests = """
        import asyncio
        import pytest
        from playwright.sync_api import expect, sync_playwright

        @pytest.fixture(scope="session")
        def alice(save_login):
            def log_in(page):
                page.goto("/")
                page.get_by_text("Log in").click()
                expect(page.locator("#user")).to_have_text("alice")
            return save_login(log_in)

        @pytest.mark.parametrize("turn", [1, 2])
        def test_fresh(page, app_url, turn):
            page.goto("/")
            assert page.url == app_url + "/"
            assert page.locator("li").all_inner_texts() == ["seeded"]
            assert page.evaluate("localStorage.length") == 0
            page.evaluate("localStorage.left = 1")
            page.get_by_label("Note").fill("mine")
            page.get_by_text("Add").click()
            expect(page.locator("li")).to_have_count(2)

        @pytest.mark.parametrize("turn", [1, 2])
        def test_login(new_context, alice, turn):
            page = new_context(storage_state=alice).new_page()
            page.goto("/")
            assert page.inner_text("#user") == "alice"
            assert page.locator("li").all_inner_texts() == ["seeded"]

        @pytest.mark.asyncio
        async def test_asyncio():
            await asyncio.sleep(0)

        def test_own_playwright():
            with sync_playwright() as own:
                own.chromium.launch().new_page()

        def test_page_by_name(request):
            request.getfixturevalue("page").goto("/")

        def test_page_again(page):
            with page.expect_response("**/"):
                page.goto("/")

        def test_run_is_last():
            asyncio.run(asyncio.sleep(0))
    """
    project = notes("workers = 1", {"tests/test_notes.py": tests, "test-results/mine.txt": "mine"})
    run = project.nox("-s", "e2e", "--", "-W", "error", "-o", "asyncio_default_fixture_loop_scope=function")
    assert run.code == 0, run
    assert run.layer("e2e[chromium]")["counts"]["passed"] == 9
    assert (project.root / "test-results/mine.txt").exists()
    kept = list((project.root / ".nox/layers").rglob("*"))
    assert not [path for path in kept if path.suffix in (".png", ".zip", ".webm") or "server" in path.name]


def test_failures_keep_their_evidence(notes):
    tests = """
        import os
        import pytest
        from playwright.sync_api import sync_playwright

        def add(page, text):
            page.goto("/")
            page.get_by_label("Note").fill(text)
            page.get_by_text("Add").click()

        def test_passes(page):
            add(page, "earlier")
            page.evaluate("setTimeout(() => { throw new TypeError('nobody caught me') })")
            page.wait_for_timeout(20)

        def test_body(page):
            add(page, "crash")
            page.evaluate("console.warn('look here')")
            assert page.locator("li").count() == 2

        def test_worker_dies():
            os._exit(1)

        @pytest.fixture
        def broken_setup(page):
            page.goto("/")
            raise RuntimeError

        def test_setup(broken_setup): ...

        @pytest.fixture
        def broken_teardown(page):
            yield page.goto("/")
            raise RuntimeError

        def test_teardown(broken_teardown): ...

        def test_own_page(browser, app_url):
            page = browser.new_page()
            try:
                page.goto(app_url)
                assert False
            finally:
                page.close()

        def test_own_playwright(app_url):
            with sync_playwright() as own:
                own.chromium.launch().new_page().goto(app_url)
                assert False

        def test_own_trace(page, tmp_path):
            page.context.tracing.start(screenshots=True, snapshots=True)
            page.goto("/")
            page.screenshot()
            page.context.tracing.stop(path=tmp_path / "own.zip")
            assert not (tmp_path / "own.zip").exists()

        @pytest.fixture(scope="module")
        def shared(browser, app_url):
            with browser.new_context(base_url=app_url) as context:
                yield context.new_page()

        def test_shared_passes(shared):
            shared.goto("/")

        def test_shared(shared):
            add(shared, "shared")
            assert False

        @pytest.mark.xfail
        def test_expected(page):
            assert page.goto("/") is None
    """
    run = notes("workers = 2", {"tests/test_notes.py": tests}).nox("-s", "e2e")
    found = evidence(run)
    failed = {"test_body", "test_setup", "test_teardown", "test_own_page", "test_own_trace", "test_shared"}
    failed.add("test_own_playwright")
    assert set(failures(run)) == failed | {"test_worker_dies"}, run
    assert set(found) == failed
    for test, files in found.items():
        assert set(files) == {"trace", "screenshot", "video", "console", "server-log"}, test
        assert files["screenshot"].read_bytes().startswith(b"\x89PNG")
        assert files["video"].read_bytes().startswith(b"\x1a\x45\xdf\xa3")

    body = found["test_body"]
    log = body["server-log"].read_text()
    assert "the note cannot be saved" in log and "earlier" not in log
    assert "look here" in body["console"].read_text()
    assert b'"crash"' in zipfile.ZipFile(body["trace"]).read("trace.trace")
    assert b'"shared"' in zipfile.ZipFile(found["test_shared"]["trace"]).read("trace.trace")
    findings = run.layer("e2e[chromium]")["findings"]
    command = next(
        item["text"] for item in findings if item["kind"] == "trace" and "test_body" in item["test"]
    )
    assert command in run.output
    assert run.root / shlex.split(command)[-1] == body["trace"]
    assert "TypeError: nobody caught me" in [
        item["text"] for item in findings if item["kind"] == "page-error"
    ]


SOCKET_TESTS = """
    import pytest
    from playwright.sync_api import expect

    @pytest.fixture
    def online(page):
        page.goto("/")
        expect(page.locator("#state")).to_have_text("online", timeout=60_000)
        return page

    def test_refused(online):
        online.evaluate("new Promise(done => new WebSocket(socket.url + '/none').onclose = () => done())")
"""


def test_strict_websockets(notes):
    tests = """
    def test_answered(online):
        online.evaluate("ask('result')")

    def test_error_reply(online):
        online.evaluate("ask('error')")

    def test_no_reply(online):
        online.evaluate("ask('silence')")

    def test_handler_crashes(online):
        online.evaluate("ask('crash')")
        expect(online.locator("#state")).to_have_text("online 1011", timeout=60_000)

    def test_expected(online, web_sockets):
        web_sockets.expect_error("got an error")
        online.evaluate("ask('error')")

    def test_expected_in_vain(online, web_sockets):
        web_sockets.expect_error("got an error")

    def test_page_moves_on(online):
        online.evaluate("ask('silence'); new WebSocket(socket.url).close()")
        online.reload()

    def test_drop(online, web_sockets):
        web_sockets.drop()
        expect(online.locator("#state")).to_have_text("online 1006", timeout=60_000)

    def test_restart(online, app_server):
        app_server.restart()
        expect(online.locator("#state")).to_contain_text("online 100", timeout=60_000)
    """
    keys = 'workers = 1\nwebsocket = { id-field = "id", reply-timeout = "2s" }'
    run = notes(keys, {"tests/test_sockets.py": SOCKET_TESTS + tests}).nox("-s", "e2e")
    expected = {
        "test_refused": "/ws/none: ",
        "test_error_reply": '{"id": 1, "what": "error"} got an error',
        "test_no_reply": '{"id": 1, "what": "silence"} got no reply',
        "test_handler_crashes": "closed abnormally, with code 1011",
        "test_expected_in_vain": "was expected, and none came",
    }
    found = failures(run)
    assert set(found) == set(expected), run
    for test, words in expected.items():
        assert words in found[test] and "websocket.strict = false" in found[test]


# As pytest-playwright-asyncio has them, which cannot be installed beside pytest-playwright.
ASYNC_FIXTURES = """
    import pytest_asyncio

    @pytest_asyncio.fixture(scope="session", loop_scope="session")
    async def playwright():
        from playwright.async_api import async_playwright
        async with async_playwright() as started:
            yield started

    @pytest_asyncio.fixture(scope="session", loop_scope="session")
    async def browser(playwright):
        async with await playwright.chromium.launch() as launched:
            yield launched

    @pytest_asyncio.fixture(loop_scope="session")
    async def page(browser, base_url):
        async with await browser.new_context(base_url=base_url) as context:
            yield await context.new_page()
"""


def test_the_async_api_gets_the_same(notes):
    tests = """
        import asyncio
        import pytest, pytest_asyncio
        from playwright.async_api import async_playwright, expect

        on_loop = pytest.mark.asyncio(loop_scope="session")

        async def online(page, state="online"):
            await expect(page.locator("#state")).to_have_text(state, timeout=60_000)

        @on_loop
        async def test_body(page):
            await page.goto("/")
            async with async_playwright():
                pass
            await page.evaluate("console.warn('look here')")
            assert False

        @on_loop
        async def test_error_reply(page):
            await page.goto("/")
            await online(page)
            await page.evaluate("ask('error')")

        @on_loop
        async def test_drop(page, web_sockets):
            await page.goto("/")
            await online(page)
            await web_sockets.drop()
            await online(page, "online 1006")

        @pytest_asyncio.fixture(scope="module", loop_scope="session")
        async def shared(browser, save_login, app_url):
            async def log_in(page):
                await page.goto("/")
                await page.get_by_text("Log in").click()
                await expect(page.locator("#user")).to_have_text("alice")

            page = await browser.new_page(storage_state=await save_login(log_in))
            await page.goto(app_url)
            yield page
            await page.close()

        @on_loop
        async def test_saved_login(shared):
            assert await shared.inner_text("#user") == "alice"

        @on_loop
        async def test_shared(shared):
            await shared.reload()
            await shared.screenshot()
            assert False

        @pytest.fixture(scope="session")
        def login_function():
            return lambda client: client.post("/login").close()

        @on_loop
        async def test_authenticated_page(authenticated_page):
            await authenticated_page.goto("/")
            assert await authenticated_page.inner_text("#user") == "alice"

        def test_own_loop(app_url):
            async def journey():
                async with async_playwright() as own:
                    await (await (await own.chromium.launch()).new_page()).goto(app_url)
                    assert False

            asyncio.run(journey())
    """
    keys = 'workers = 1\nwebsocket = { id-field = "id" }'
    project = notes(keys, {"tests/conftest.py": ASYNC_FIXTURES, "tests/test_async.py": tests})
    run = project.nox("-s", "e2e", "--", "-W", "error::RuntimeWarning")
    found = evidence(run)
    assert (
        set(failures(run)) == set(found) == {"test_body", "test_error_reply", "test_shared", "test_own_loop"}
    ), run
    assert "got an error" in failures(run)["test_error_reply"]
    for test, files in found.items():
        assert set(files) == {"trace", "screenshot", "video", "console", "server-log"}, test
    assert b"look here" in zipfile.ZipFile(found["test_body"]["trace"]).read("trace.trace")


def test_our_launch_draws_what_playwrights_own_does(notes):
    tests = """
        PAGE = '''<h1 style="filter: blur(1px); rotate: 5deg; background: linear-gradient(red, blue)">Hi</h1>
        <canvas id=c></canvas><script>
        const gl = c.getContext("webgl"); gl.clearColor(0, 1, 0, 1); gl.clear(gl.COLOR_BUFFER_BIT)</script>'''

        def test_pixels(browser, browser_type):
            pictures = []
            # A switch about graphics keeps ours out.
            for each in (browser, browser_type.launch(args=["--no-gpu-switch-of-ours"])):
                page = each.new_page()
                page.set_content(PAGE)
                pictures.append((page.screenshot(), page.evaluate("gl?.getParameter(gl.VERSION)")))
            assert pictures[0] == pictures[1]
    """
    run = notes("", {"tests/test_it.py": tests}).nox("-s", "e2e")
    assert run.code == 0, run


def test_a_running_server_is_shared_and_others_are_out_of_reach(notes, tmp_path):
    from nox_layers.services.lifecycle import Service, free_port

    tests = """
    def test_not_reset(page, app_url):
        page.goto("/")
        assert page.locator("li").all_inner_texts() == ["seeded", "kept"]

    def test_guard(page):
        with pytest.raises(Exception, match="ERR_SOCKS"):
            page.goto(DECOY)

    def test_stub(page):
        import http.server, threading
        with http.server.ThreadingHTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler) as stub:
            threading.Thread(target=stub.serve_forever, daemon=True).start()
            assert page.goto(f"http://localhost:{stub.server_port}").status == 501
            stub.shutdown()

    def test_needs_its_own(app_server): ...
    """
    port = free_port()
    with socket.create_server(("127.0.0.1", 0)) as decoy:
        address = f"127.0.0.1:{decoy.getsockname()[1]}"
        project = notes(
            "workers = 1",
            {"tests/test_it.py": SOCKET_TESTS + tests.replace("DECOY", repr(f"http://{address}"))},
        )
        env = project.env | {"NOTES_DB": str(tmp_path / "notes.db")}
        project.run("python", "notes_app.py", "seed", env=env)
        command = [sys.executable, "notes_app.py", str(port)]
        with Service("notes", command, env=env, cwd=project.root, log=tmp_path / "log") as service:
            service.ready(lambda: urlopen(f"http://127.0.0.1:{port}/notes", b"text=kept").close() or True, 60)
            run = project.nox("-s", "e2e", env={"E2E_BASE_URL": f"http://127.0.0.1:{port}/"})
        assert not select.select([decoy], [], [], 0)[0]
    assert run.code == 0, run
    assert run.layer("e2e[chromium]")["counts"] == {"passed": 4, "failed": 0, "skipped": 1, "not_run": 0}
    assert address in run.output and "never reset" in run.output


def test_two_layers_keep_each_others_traces_and_the_users_files(notes):
    second = '[tool.nox-layers.layers.admin]\nkind = "e2e"\npaths = ["admin"]\nargs = ["--output=results"]'
    fails = "def test_it(page):\n    page.set_content('here')\n    assert False\n"
    mine = {"results/mine.txt": "mine", ".nox/layers/mine.txt": "mine"}
    # The worker that replaces this one must not empty the folder either.
    dies = "def test_dies(): __import__('os')._exit(1)\ndef test_later(page): ..."
    files = {"tests/test_a.py": fails + dies, "admin/test_b.py": fails}
    project = notes(f'workers = 2\nargs = ["--output=results"]\n{second}', files | mine)
    run = project.nox("-s", "e2e", "admin")
    for job in ("e2e[chromium]", "admin[chromium]"):
        assert zipfile.is_zipfile(evidence(run, job)["test_it"]["trace"]), run
    assert all((project.root / name).exists() for name in mine)


def test_shards_of_projects_merge(notes):
    visit = "def test_it(page, app_url): assert page.goto('/').ok"
    files = {"tests/test_a.py": visit, "tests/test_b.py": visit, "tests/routing/test_c.py": visit}
    project = notes('ci-shards = 2\nprojects.routing = { paths = ["tests/routing"] }', files)
    for number in "12":
        run = project.nox("-s", "e2e", "--", "--shard", f"{number}/2", env={"NOX_LAYERS_STRICT": "1"})
        assert run.code == 0, run
        (project.root / ".nox/layers").rename(project.root / f".nox/{number}")
    run = project.nox("-s", "report", "--", "--merge", ".nox/1", ".nox/2")
    assert (run.code, sum(job["counts"]["passed"] for job in run.report["layers"])) == (0, 3), run
    assert project.nox("-s", "report", "--", "--merge", ".nox/1").code != 0


def test_changed_follows_a_build_and_leaves_other_journeys_out(notes):
    visit = """
        def test_it(page):
            page.goto("/")
            page.add_script_tag(path="dist/app.js")
            assert page.title() == "Built"
    """
    build = "import os, shutil; os.makedirs('dist', exist_ok=True); shutil.copy('app.js', 'dist')"
    files = {"tests/test_a.py": visit, "tests/test_b.py": visit, "app.js": "document.title = 'Built'"}
    project = notes(f'workers = 1\nbuild = [["python", "-c", "{build}"]]', files | {".gitignore": "dist"})
    project.git("init")

    def after(edits):
        return project.write(edits).nox("-s", "changed").layer("e2e[chromium]")

    assert after({})["counts"]["passed"] == 2
    assert after({})["status"] == "unaffected"
    assert after({"tests/test_b.py": visit + "        assert page"})["counts"]["passed"] == 1
    assert after({"app.js": "document.title = 'Broken'"})["counts"]["failed"] == 2


def test_projects(notes):
    keys = """
        workers = 1
        projects.mobile-chrome = {}
        projects.routing = { paths = ["tests/routing"], env = { TITLE = "Routed" } }
        projects.auth = { paths = ["tests/test_auth.py"], needs-env = ["NOTES_ABSENT"] }
    """
    visit = """
        def test_it(page):
            page.goto("/")
            print("saw", __name__, page.inner_text("h1"), page.evaluate("innerWidth"), file=open("seen", "a"))
    """
    files = {"tests/test_main.py": visit, "tests/routing/test_route.py": visit, "tests/test_auth.py": "1 / 0"}
    project = notes(keys, files)
    run = project.nox("-s", "e2e")
    assert run.code == 0, run
    assert {name: status for name, status in run.statuses.items() if "[" in name} == {
        "e2e[chromium]": "passed",
        "e2e[mobile-chrome]": "passed",
        "e2e[routing]": "passed",
        "e2e[auth]": "gated",
    }
    assert sorted((project.root / "seen").read_text().splitlines()) == [
        "saw test_main Notes 1280",
        "saw test_main Notes 393",
        "saw test_route Routed 1280",
    ]
    run = project.nox("-s", "e2e", "--", "--project", "routing", "--project", "auth")
    assert run.code != 0 and "NOTES_ABSENT" in run.output, run
    assert run.statuses["e2e[routing]"] == "passed" and "e2e[chromium]" not in run.statuses


@pytest.mark.skipif(sys.platform != "linux", reason="sends POSIX signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_nothing_outlives_the_run(notes, name):
    tests = """
        import pytest

        @pytest.mark.parametrize("turn", [1, 2])
        def test_waits(page, turn):
            page.goto("/")
            open(f"started-{turn}", "w").close()
            page.wait_for_timeout(600_000)
    """
    project = notes("", {"tests/test_wait.py": tests})
    nox = project.start("-s", "e2e", "--", "--shards", "2", start_new_session=True)
    try:
        wait_for(lambda: len(list(project.root.glob("started-*"))) == 2, 120)
        children = [child.as_dict(["pid", "cmdline"]) for child in psutil.Process(nox.pid).children(True)]
        started = {child["pid"]: " ".join(child["cmdline"] or []) for child in children}
    finally:
        os.killpg(nox.pid, signal.Signals[name])
    assert sum("notes_app.py" in command and "adopter" not in command for command in started.values()) == 2
    assert any("--remote-debugging-pipe" in command for command in started.values())
    run = project.finish(nox)
    assert run.code != 0 and "Traceback" not in run.output, run
    wait_for(lambda: all(map(is_gone, started)))
