"""A small app for the browser tests and benchmark: notes in SQLite, a login and a WebSocket.

python notes_app.py seed | PORT
"""

import os
import secrets
import sqlite3
import sys

PAGE = """<!doctype html><meta name="viewport" content="width=device-width"><title>Notes</title>
<h1>{title}</h1><p id="user">{user}</p><p id="state">connecting</p><p id="reply"></p>
<ul>{notes}</ul>
<form method="post" action="/notes"><label>Note <input name="text"></label> <button>Add</button></form>
<form method="post" action="/login"><button>Log in</button></form>
<script>
let socket, codes = [], next = 0;
function connect() {{
  socket = new WebSocket(`ws://${{location.host}}/ws`);
  socket.onopen = () => state.textContent = `online ${{codes.join()}}`;
  socket.onmessage = (event) => reply.textContent = event.data;
  socket.onclose = (event) => {{ codes.push(event.code); setTimeout(connect, 50); }};
}}
function ask(what) {{ socket.send(JSON.stringify({{id: ++next, what}})); }}
connect();
</script>"""

database = sqlite3.connect(os.environ["NOTES_DB"], isolation_level=None)


def seed():
    database.executescript("""
        PRAGMA journal_mode = WAL;
        CREATE TABLE notes (text); CREATE TABLE logins (token); INSERT INTO notes VALUES ('seeded');
    """)


def serve(port):
    from html import escape

    from aiohttp import web

    routes = web.RouteTableDef()

    @routes.get("/")
    async def home(request):
        notes = "".join(f"<li>{escape(text)}</li>" for (text,) in database.execute("SELECT text FROM notes"))
        known = database.execute("SELECT 1 FROM logins WHERE token = ?", [request.cookies.get("token")])
        user, title = "alice" if known.fetchone() else "nobody", os.environ.get("TITLE", "Notes")
        return web.Response(text=PAGE.format(title=title, user=user, notes=notes), content_type="text/html")

    @routes.post("/notes")
    async def add(request):
        text = (await request.post())["text"]
        print("adding", text)
        if text == "crash":
            raise RuntimeError("the note cannot be saved")
        database.execute("INSERT INTO notes VALUES (?)", [text])
        raise web.HTTPSeeOther("/")

    @routes.post("/login")
    async def log_in(request):
        response, token = web.HTTPSeeOther("/"), secrets.token_hex()
        database.execute("INSERT INTO logins VALUES (?)", [token])
        response.set_cookie("token", token)
        raise response

    @routes.get("/ws")
    async def talk(request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        async for frame in socket:
            asked = frame.json()
            if asked["what"] == "crash":
                await socket.close(code=1011)
            elif asked["what"] != "silence":
                await socket.send_json({"id": asked["id"], asked["what"]: "as asked"})
        return socket

    app = web.Application()
    app.add_routes(routes)
    web.run_app(app, host="127.0.0.1", port=port, shutdown_timeout=0.1)


if __name__ == "__main__":
    seed() if sys.argv[1] == "seed" else serve(int(sys.argv[1]))
