APPS = """
    import asyncio, contextlib, os, sqlite3
    from starlette.requests import Request

    def count_visit():
        with contextlib.closing(sqlite3.connect(os.environ["DB_PATH"])) as db, db:
            db.execute("INSERT INTO visits DEFAULT VALUES")
            return db.execute("SELECT count(*) FROM visits").fetchone()[0]

    with contextlib.closing(sqlite3.connect(os.environ["DB_PATH"])) as db:
        db.execute("CREATE TABLE visits (id INTEGER PRIMARY KEY)")

    events = []

    def starlette(fails=False):
        from starlette.applications import Starlette
        from starlette.responses import JSONResponse
        from starlette.routing import Route

        @contextlib.asynccontextmanager
        async def lifespan(app):
            if fails:
                raise LookupError("no licence")
            events.append("up")
            yield {"loop": asyncio._get_running_loop()}
            events.append("down")

        async def visit(request):
            assert request.state.loop is asyncio._get_running_loop()
            return JSONResponse({"visits": count_visit(), "sent": await request.json()})

        return Starlette(routes=[Route("/", visit, methods=["POST"])], lifespan=lifespan)

    def flask():
        import flask

        app = flask.Flask("visits")
        app.post("/")(lambda: {"visits": count_visit(), "sent": flask.request.json})
        return app

    async def bare(scope, receive, send):
        if scope["type"] != "http":
            raise ValueError("only HTTP, like Django")
        body = b'{"visits": %d, "sent": %s}' % (count_visit(), await Request(scope, receive).body())
        await send({"type": "http.response.start", "status": 200, "headers": []})
        await send({"type": "http.response.body", "body": body})
"""
KEYS = """
    [tool.pytest.ini_options]
    pythonpath = ["."]
    filterwarnings = ["error"]
    asyncio_default_fixture_loop_scope = "function"
    [tool.nox-layers]
    app = "visits:starlette()"
    db-path-env = "DB_PATH"
    workers = 1
"""
ASYNC_TEST = """
    import pytest
    from sqlalchemy import text

    {mark}
    @pytest.mark.parametrize("again", [1, 2])
    async def test_it(async_client, async_db_session, again):
        assert (await async_client.post("/", json=1)).json()["visits"] == 1
        assert await async_db_session.scalar(text("SELECT count(*) FROM visits")) == 1
        await async_db_session.execute(text("DELETE FROM visits"))  # Left uncommitted.
"""


def test_every_kind_of_app_on_every_kind_of_loop(project):
    kinds = """
        import pytest
        import visits

        @pytest.fixture(params=[visits.starlette, visits.flask, lambda: visits.bare])
        def app(request):
            return request.param()

        def test_sync(client, db, app):
            assert client.post("/", json="é").json() == {"visits": 1, "sent": "é"}
            assert db.execute("SELECT id FROM visits").fetchone()["id"] == 1
            assert client.app is app

        @pytest.mark.anyio
        @pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
        async def test_async(async_client):
            assert (await async_client.post("/", json="é")).json() == {"visits": 1, "sent": "é"}

        def test_every_start_up_had_its_shutdown():
            assert visits.events[:6] == ["up", "down"] * 3
    """
    marks = {
        "strict": "@pytest.mark.asyncio",
        "session": "@pytest.mark.asyncio(loop_scope='session')",
        "anyio": "@pytest.mark.anyio\n    @pytest.mark.parametrize('anyio_backend', ['asyncio'])",
    }
    project.write({"pyproject.toml": KEYS, "visits.py": APPS, "tests/test_kinds.py": kinds})
    project.write({f"tests/test_on_{name}.py": ASYNC_TEST.format(mark=mark) for name, mark in marks.items()})
    run = project.nox("-s", "unit")
    assert (run.code, run.layer("unit")["counts"]["passed"]) == (0, 16), run

    project.write({"tests/test_auto.py": ASYNC_TEST.format(mark="")})
    options = ["-o", "asyncio_mode=auto", "-o", "asyncio_default_test_loop_scope=module", "-p", "no:anyio"]
    run = project.run("pytest", "-q", "tests/test_auto.py", *options)
    assert (run.code, "2 passed" in run.stdout) == (0, True), run


def test_mistakes_are_named_and_no_async_plugin_is_needed(project):
    mistakes = """
        import pytest
        import visits

        def test_fine(client):
            assert client.post("/", json=1).status_code == 200

        def test_sync_test(async_client): pass

        @pytest.mark.parametrize("app", [visits.flask])
        def test_factory(client): pass
    """
    project.write({"pyproject.toml": KEYS, "visits.py": APPS, "tests/test_mistakes.py": mistakes})
    run = project.run("pytest", "-q", "-p", "no:anyio", "-p", "no:asyncio", "-W", "ignore:Unknown config")
    assert "1 passed, 2 errors" in run.stdout, run
    assert "async_client needs an async test" in run.stdout
    assert "neither an ASGI nor a WSGI app: if it makes one, end the app key with ()" in run.stdout

    project.write({"pyproject.toml": KEYS.replace("starlette()", "ap")})
    assert "app is 'visits:ap', but visits has no 'ap'" in project.run("pytest", "-k", "fine").stdout
    project.write({"pyproject.toml": KEYS.replace("visits:starlette()", "visits.py")})
    run = project.nox("-s", "unit")
    assert (run.code != 0, 'write "shop.main:app"' in run.output) == (True, True), run


def test_a_failed_start_up_is_the_apps_own_error(project):
    test = """
        import pytest
        import visits

        @pytest.fixture
        def app(): return visits.starlette(fails=True)
        def test_sync(client): pass
        @pytest.mark.asyncio
        async def test_async(async_client): pass
    """
    project.write({"pyproject.toml": KEYS, "visits.py": APPS, "tests/test_it.py": test})
    run = project.run("pytest", "-q", "--tb=line", "-rE", "-vv")
    assert (
        len([line for line in run.stdout.splitlines() if "ERROR" in line and "LookupError" in line]) == 2
    ), run
