from isolation_stub import http_stub

TESTS = """
    import http.server, os, threading
    import pytest, requests

    URL, COUNT = os.environ["STUB"], int(os.environ.get("COUNT", 1))

    def order():
        return requests.post(f"{URL}/orders", json={"count": COUNT, "by": os.environ["SHOP_KEY"]})

    def test_plain():
        assert order().ok
        with http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler) as own:
            threading.Thread(target=own.handle_request).start()
            assert requests.get(f"http://127.0.0.1:{own.server_port}").status_code == 501

    class TestOrders:
        @pytest.mark.parametrize("name", ["a/b", "a:b"])
        def test_swallowed(self, name, cassette):
            try:
                order()
            except Exception:
                pytest.skip("offline") if name == "a:b" else None
            assert len(cassette.requests) == 1

    @pytest.mark.cassette("shared")
    @pytest.mark.parametrize("page", [1, 2])
    def test_shared(page):
        assert requests.get(f"{URL}/{page}").json()["path"] == f"/{page}"
        assert COUNT == 1

    def test_no_requests():
        pass
"""


def test_record_replay_miss_damage_and_unused(project):
    folder = project.root / "tests/cassettes"

    def files():
        return {path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob("*.*")}

    with http_stub() as stub:
        settings = f'allow-hosts = ["@default", "127.0.0.1:{stub.port}"]\nrecord-env = ["SHOP_KEY"]'
        project.write({"pyproject.toml": f"[tool.nox-layers]\n{settings}", "tests/test_it.py": TESTS})
        project.env["STUB"] = stub.url
        run = project.nox(
            "-s", "unit", "--", "--record", "--strict-markers", env={"SHOP_KEY": "dummy-key-1a2b"}
        )
        assert (run.code, stub.hits, len(files())) == (0, 5, 4), run
        assert "dummy-key" not in str(files())

        project.write({"tests/cassettes/test_it/test_gone.yaml": "", "tests/cassettes/test_old/a.yaml": ""})
        project.write({"tests/cassettes/test_it/test_no_requests.yaml": "interactions: []"})
        run = project.nox("-s", "unit", "--", "--unused-cassettes", "-k", "not plain")
        assert (run.code, stub.hits) == (0, 5), run
        unused = [each["text"] for each in run.layer("unit")["findings"] if each["kind"] == "unused-cassette"]
        assert sorted(text.replace("\\", "/") for text in unused) == [
            "tests/cassettes/test_it/test_gone.yaml",
            "tests/cassettes/test_it/test_no_requests.yaml",
            "tests/cassettes/test_old/a.yaml",
        ]

        run = project.nox("-s", "unit", "--", "-k", "plain or swallowed", env={"COUNT": "2"})
        assert (run.layer("unit")["counts"]["failed"], stub.hits) == (3, 5), run
        assert all('- "count": 1\n+ "count": 2' in each["message"] for each in run.layer("unit")["failures"])

        run = project.run("pytest", env={"SHOP_KEY": "anything"})
        assert (run.code, stub.hits) == (0, 5), run

        project.write({"tests/cassettes/test_it/test_plain.yaml": "interactions: [\n"})
        before = files()
        arguments = ("--record", "-k", "plain or shared")
        run = project.nox("-s", "unit", "--", *arguments, env={"SHOP_KEY": "x", "COUNT": "2"})
        assert run.layer("unit")["counts"]["failed"] == 3, run
        assert "test_plain.yaml: while parsing" in run.output
        assert files() == before
