from manual import examples

APP = """
    import os, sys
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

    class App(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Set-Cookie", "user=alice")
            self.end_headers()
            self.wfile.write(b"Hello, Alice")

    ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), App).serve_forever()
"""


def test_the_examples_pass(project):
    imports = "import pytest\nfrom playwright.sync_api import expect\n"
    project.write(
        {
            "pyproject.toml": '[tool.nox-layers.layers.e2e]\nserve = ["python", "app.py"]\nworkers = 1',
            "app.py": APP,
            "tests/e2e/test_it.py": "\n".join([imports, *examples("docs/browser.md", "python")]),
        }
    )
    run = project.nox("-s", "e2e")
    assert (run.code, run.layer("e2e[chromium]")["counts"]["passed"]) == (0, 2), run
