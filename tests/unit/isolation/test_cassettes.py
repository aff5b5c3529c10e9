import asyncio
import base64
import gzip
import io
import json
import random
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import curl_cffi.requests
import httpx
import httpx2
import pytest
import requests
import urllib3
import vcr

from isolation_stub import ISSUED, http_stub
from nox_layers.fakes.cassettes import storage
from nox_layers.fakes.cassettes.cassette import Cassette
from nox_layers.fakes.cassettes.clients import intercepting
from nox_layers.fakes.cassettes.messages import CassetteError, Response, request_of
from nox_layers.fakes.cassettes.scrubbing import Scrubber


@pytest.fixture
def stub():
    with http_stub() as server:
        yield server


@pytest.fixture
def path(tmp_path):
    return tmp_path / "é cassette.yaml"


def record(path, action, **options):
    cassette = Cassette(path, recording=True, **options)
    with intercepting(cassette):
        result = action()
    cassette.save()
    return result


def replay(path, action, **options):
    with intercepting(Cassette(path, **options)):
        return action()


def in_loop(session_class):
    async def call(method, url, **kwargs):
        async with session_class() as session:
            response = await session.request(method, url, **kwargs)
            return await response.json() if session_class is aiohttp.ClientSession else response.json()

    return lambda *args, **kwargs: asyncio.run(call(*args, **kwargs))


def direct(module):
    return lambda *args, **kwargs: module.request(*args, **kwargs).json()


CLIENTS = {
    "requests": direct(requests),
    "urllib3": lambda *args, **kwargs: json.loads(urllib3.request(*args, **kwargs).data),
    "httpx": direct(httpx),
    "httpx2": direct(httpx2),
    "curl_cffi": direct(curl_cffi.requests),
    "async httpx": in_loop(httpx.AsyncClient),
    "async httpx2": in_loop(httpx2.AsyncClient),
    "aiohttp": in_loop(aiohttp.ClientSession),
    "async curl_cffi": in_loop(curl_cffi.requests.AsyncSession),
}


@pytest.mark.parametrize("client", CLIENTS)
def test_each_client_replays_in_order_and_misses_with_a_diff(client, stub, path):
    def post(**body):
        return CLIENTS[client]("POST", f"{stub.url}/orders?a=1", json={**body, "password": "dummy-pw-123"})

    first = record(path, lambda: [post(item="tea", count=1), post(item="tea", count=1)])
    again = replay(path, lambda: [post(count=1, item="tea"), post(item="tea", count=1)])
    assert [each["hit"] for each in first] == [each["hit"] for each in again] == [1, 2]
    with pytest.raises(CassetteError) as raised:
        replay(path, lambda: post(item="tea", count=2))
    assert '\n- "count": 1,\n+ "count": 2,\n' in str(raised.value)
    assert "dummy-pw-123" not in str(raised.value) + path.read_text()
    assert stub.hits == 2


@pytest.mark.parametrize("client", CLIENTS)
def test_no_secret_is_saved_in_any_form(client, stub, path):
    def log_in():
        call = CLIENTS[client]
        headers = {"x-ApI-kEy": "dummy-header-1a2b", "COOKIE": "old=dummy-cookie-0z9y"}
        url = f"{stub.url}/login?API_KEY=dummy%2Bquery-3c4d"
        body = {"user": {"clientSecret": "dummy-json-5e6f"}, "misc": "dummy-env-7a8b", "max_tokens": "5"}
        token = call("POST", url, headers=headers, json=body)["access_token"]
        return token, call("GET", f"{stub.url}/bot/{token}/me")["hit"]

    assert record(path, log_in, scrubber=Scrubber(["dummy-env-7a8b"])) == (ISSUED, 2)
    saved = path.read_text()
    assert "dummy" not in saved
    assert "!!binary" not in saved
    assert "max_tokens" in saved
    assert replay(path, log_in) == ("SCRUBBED", 2)
    assert stub.hits == 2


@pytest.mark.parametrize("client", ["requests", "aiohttp", "curl_cffi"])
def test_redirects(client, stub, path):
    def follow():
        return CLIENTS[client]("GET", f"{stub.url}/redirect?to=/end")

    assert record(path, follow) == replay(path, follow) == {"path": "/end", "sent": "", "hit": 2}


def test_curl_streams_and_cookies(stub, path):
    def use():
        with curl_cffi.requests.Session(base_url=stub.url) as session:
            session.get("/login")
            with session.stream("POST", "/feed", params={"n": 1}, data={"a": "b"}) as response:
                return list(session.cookies), json.loads(b"".join(response.iter_lines()))

    assert record(path, use) == replay(path, use) == (["sid"], {"path": "/feed?n=1", "sent": "a=b", "hit": 2})


def test_forms_uploads_and_queries_are_normalised(stub, path):
    def send(fields):
        requests.post(stub.url, params=fields, data=fields)
        requests.post(stub.url, files={"file": ("a.bin", b"\xff\x00")})
        requests.put(stub.url, data=io.BytesIO(b"text"))
        urllib.request.urlopen(stub.url, data=b"plain").close()

    record(path, lambda: send([("a", 1), ("b", "x y")]))
    hits = stub.hits
    replay(path, lambda: send([("b", "x y"), ("a", 1)]))
    assert stub.hits == hits


def test_threads_and_tasks_get_their_own_replies(stub, path):
    urls = [f"{stub.url}/{number}" for number in range(20)]

    def in_threads():
        with ThreadPoolExecutor(8) as pool:
            return [response.json()["path"] for response in pool.map(requests.get, urls)]

    async def in_tasks():
        async with httpx.AsyncClient() as client:
            return [response.json()["path"] for response in await asyncio.gather(*map(client.get, urls))]

    expected = record(path, in_threads)
    assert replay(path, in_threads) == replay(path, lambda: asyncio.run(in_tasks())) == expected
    assert (expected, stub.hits) == ([f"/{number}" for number in range(20)], 20)


def test_options(stub, path):
    def send(sent_at):
        return requests.post(stub.url, json={"sent_at": sent_at, "pin": "1234"}).json()["hit"]

    record(path, lambda: send(1), scrubber=Scrubber(names=["pin"]))
    assert '"pin": "SCRUBBED"' in path.read_text()
    assert replay(path, lambda: send(2), ignore=["sent_at"], scrubber=Scrubber(names=["pin"])) == 1
    assert replay(path, lambda: [send(2), send(3)], match_body=False, repeat=True) == [1, 1]
    with pytest.raises(CassetteError, match="more often than it was recorded"):
        replay(path, lambda: [send(2), send(3)], match_body=False)


def test_the_app_under_test_really_runs(path):
    client = httpx.Client(transport=httpx.MockTransport(lambda request: httpx.Response(201)))
    assert replay(path, lambda: client.get("http://app.test").status_code) == 201


@pytest.mark.parametrize("serializer", ["yaml", "json"])
@pytest.mark.parametrize("client", ["requests", "httpx", "aiohttp"])
def test_vcrpy_and_we_read_each_other(client, serializer, stub, tmp_path):
    theirs, ours = tmp_path / f"theirs.{serializer}", tmp_path / f"ours.{serializer}"

    def call():
        return CLIENTS[client]("POST", f"{stub.url}/login?x=1", json={"a": 1})["hit"]

    with vcr.use_cassette(theirs, serializer=serializer, decode_compressed_response=serializer == "json"):
        call()
    assert replay(theirs, call) == 1
    theirs.write_bytes(b"\xef\xbb\xbf" + theirs.read_bytes().replace(b"\n", b"\r\n"))
    assert replay(theirs, call) == 1
    record(ours, call)
    with vcr.use_cassette(ours, serializer=serializer, record_mode="none"):
        assert call() == 2


def test_older_forms_of_vcrpy_cassette(path):
    path.write_text(
        """
        interactions:
        - request:
            body: !!python/object/new:_io.BytesIO {state: !!python/tuple [!!binary aGk=, 0, null]}
            headers: &none {}
            method: !!python/unicode POST
            uri: http://api.test:80/
          response: {<<: {content: ok}, headers: *none, http_version: HTTP/1.1, status_code: 201}
        version: 1
        """
    )
    response = Cassette(path).play(request_of("post", "http://API.test", {}, "hi"))
    assert (response.status, response.body) == (201, b"ok")


@pytest.mark.parametrize(
    ("body", "secret"),
    [
        ("user=me&Password=abc", "abc"),
        ('data: {"refresh_token": "r-1"}\n\n', "r-1"),
        ('{"api_keys": ["k-one", "k-two"]}', "k-two"),
        ("<Result><SecretAccessKey>xyz</SecretAccessKey></Result>", "xyz"),
        ('--b\r\nContent-Disposition: form-data; name="secret"\r\n\r\nxyz\r\n--b--', "xyz"),
        ("see postgres://me:xyz@db.test/shop", "xyz"),
        ("my key is sk-ant-" + "x1" * 12, "x1x1"),
        (base64.b64encode(b"dummy-env-7a8b").decode(), "ZHVtbXkt"),
    ],
)
def test_secrets_in_bodies(body, secret):
    exchange = request_of("POST", "http://a.test", {}, body), Response({}, body.encode(), 200, "OK")
    assert secret not in repr(Scrubber(["dummy-env-7a8b"]).clean([exchange]))


def test_what_is_no_secret_stays():
    body = b'{"next_page_token": "abcdefghij", "token": "the", "author": "x", "key": "a", "password": ""}'
    request = request_of("GET", "http://a.test/?key=user1&code=en", {"Accept": "*/*"}, body)
    assert Scrubber().by_name(request) == request


def test_any_text_or_bytes_comes_back_from_the_file(path):
    pieces = [
        "a",
        " ",
        "\n",
        "\r\n",
        "\t",
        ": ",
        "- ",
        "#",
        "'",
        '"',
        "\0",
        "\x85",
        "\u2028",
        "é",
        "😀",
        "...",
        "1",
    ]
    chance = random.Random(1)
    texts = ["".join(chance.choices(pieces, k=chance.randrange(9))) for _ in range(500)] + ["null", "<<", "="]
    exchanges = [
        (
            request_of("PUT", "http://a.test", {"X": text}, text),
            Response({}, text.encode() + b"\xff", 200, text),
        )
        for text in texts
    ]
    storage.save(path, exchanges, Scrubber())
    assert storage.load(path) == exchanges


@pytest.mark.parametrize("encode", [lambda text: b"\xff" + text, gzip.compress])
def test_a_secret_that_cannot_be_scrubbed_stops_the_save(encode, path):
    path.write_text("before")
    exchange = request_of("GET", "http://a.test", {}, None), Response({}, encode(b"dummy-env-7a8b"), 200, "")
    with pytest.raises(CassetteError, match="was not saved: a secret is still in GET"):
        storage.save(path, [exchange], Scrubber(["dummy-env-7a8b"]))
    assert [(each, each.read_text()) for each in path.parent.iterdir()] == [(path, "before")]


LAUGHS = "a0: &a0 xxxxxxxxxx\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 10}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("", "no list of interactions"),
        ("interactions: [\n", "line 2"),
        ("interactions: [{request: {uri: x}}]", "interaction 1 has no 'method'"),
        ("interactions: [3]", "interaction 1 is not"),
        ("interactions: []\nversion: 2", "version 2"),
        ("interactions: !!python/name:os.getcwd ''", "python/name"),
        ("[" * 500 + "]" * 500, "nests deeper"),
        (LAUGHS, "aliases expand"),
        (None, "over the limit of 64 MiB"),
    ],
    ids=range(9),
)
def test_a_damaged_cassette_is_named_and_left(text, why, path):
    with path.open("w") as file:
        file.truncate(65 << 20) if text is None else file.write(text)
    before = path.stat()
    with pytest.raises(CassetteError) as raised:
        Cassette(path, recording=True).load()
    assert str(path) in str(raised.value)
    assert why in str(raised.value)
    assert path.stat().st_mtime_ns == before.st_mtime_ns
