import asyncio
import json
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Literal, Protocol, TypedDict

import pytest

from nox_layers.commands.plugin import main
from nox_layers.errors import UserError
from nox_layers.testing import PluginHarness, assert_conforms


class Card(TypedDict):
    title: str
    tone: Literal["calm", "loud"]


@dataclass
class Response:
    status: int


class Bubble(Protocol):
    def on_action(self, handler: Callable[[str], object]) -> None: ...
    def dismiss(self) -> None: ...


class Pet(Protocol):
    name: str

    def speak(self, text: str, *, loud: bool = False) -> None: ...
    def bubble(self, card: Card) -> Bubble: ...
    def wave(self) -> None: ...
    def mood(self) -> int: ...


class Timers(Protocol):
    def once(self, delay: str, run: Callable[[], object]) -> int: ...
    def every(self, interval: str, run: Callable[[], object]) -> Callable[[], None]: ...
    def daily(self, time: str, run: Callable[[], object]) -> None: ...
    def cron(self, line: str, run: Callable[[], object]) -> None: ...
    def at(self, moment: str, run: Callable[[], object]) -> None: ...
    def cancel(self, timer: int) -> None: ...


class Store(Protocol):
    def get(self, key: str) -> Any: ...
    def set(self, key: str, value: Any) -> None: ...


class Files(Protocol):
    def read(self, path: str) -> str: ...
    def write(self, path: str, text: str) -> None: ...


class Host(Protocol):
    pet: Pet
    timers: Timers
    kv: Store
    secrets: Store
    files: Files

    def listen(self, name: str, handler: Callable[..., object]) -> Callable[[], None]: ...
    def command(self, name: str) -> Callable[..., Any]: ...
    def on_chat(self, handler: Callable[[str], object]) -> None: ...
    async def get(self, url: str) -> Response: ...
    def think(self, prompt: str) -> str: ...
    def hear(self) -> str: ...
    def log_in(self, provider: str) -> str: ...
    def machine(self) -> dict[str, str]: ...


ROLES = {
    "pet.speak": "say",
    "pet.bubble": "show",
    "timers": "schedule",
    "kv": "storage",
    "listen": "events.on",
    "command": "commands.register",
    "on_chat": "messages.on",
    "get": "net.fetch",
    "think": "ai.complete",
    "hear": "voice.listen",
    "log_in": "auth.sign_in",
    "machine": "system.info",
}


def harness_for(start=lambda host: None, **options):
    return PluginHarness(start, Host, roles=ROLES, **options)


def test_the_clock_drives_every_schedule():
    def start(host):
        def say(text):
            return lambda: host.pet.speak(text)

        host.timers.cancel(host.timers.once("1m", say("cancelled")))
        host.timers.once("50m", host.timers.every("20m", say("every")))
        host.timers.daily("09:00", say("daily"))
        host.timers.cron("10 9 * * MON", say("cron"))
        host.timers.at("2030-01-07 09:20", say("at"))

    harness = harness_for(start).start()
    harness.clock.advance("90m")
    assert harness.said == ["every", "every", "daily", "cron", "at"]
    harness.stop()
    harness.clock.advance("1w")
    assert len(harness.said) == 5


def test_events_commands_messages_and_replies():
    def start(host):
        stop = host.listen("fed", lambda food: (host.kv.set("food", food), stop()))
        host.on_chat(str.upper)

        @host.command("ask")
        def ask(title):
            bubble = host.pet.bubble({"title": title, "tone": "calm"})
            bubble.on_action(lambda action: (host.pet.speak(f"{title}: {action}"), bubble.dismiss()))

    harness = harness_for(start).start()
    harness.emit("fed", food := ["fish"])
    food.append("changed later")
    harness.emit("fed", ["ignored"])
    harness.expect_stored("food", ["fish"])
    assert harness.send("hi") == "HI"
    harness.run_command("ask", "Walk?")
    harness.run_command("ask", "Nap?")
    harness.expect_shown({"tone": "calm"}, times=2)
    harness.reply("yes", to="Walk")
    harness.expect_said(re.compile(r"^Walk\?: yes$"))
    assert harness.calls("pet.speak")[0].arguments == {"text": "Walk?: yes", "loud": False}
    for check, explanation in [
        (lambda: harness.reply("again", to="Walk"), r"Those that do:\n  \{'title': 'Nap"),
        (lambda: harness.run_command("aks"), "Did you mean 'ask'"),
        (lambda: harness.expect_said("no"), r"expected 'no' to be said. What was said:\n  'Walk\?: yes'"),
        (lambda: harness.expect_shown("Nap", times=0), "0 times, not 1"),
        (lambda: harness.expect_stored("food", []), r"expected \[\]\n  stored   \['fish'\]"),
        (lambda: harness.expect_stored("toy"), "Stored:\n  .'food'"),
    ]:
        with pytest.raises(AssertionError, match=explanation):
            check()


def test_capabilities_need_their_permissions():
    harness = harness_for(needs={"pet.wave": "pet:move"})
    harness.net["https://example.invalid/*"] = Response(204)
    harness.ai.append("thought")
    harness.voice.append("heard")
    harness.secrets["key"] = harness.auth["mail"] = harness.files["a"] = "dummy"
    host = harness.host
    uses = {
        "net": (lambda: asyncio.run(host.get("https://example.invalid/a")), Response(204)),
        "ai": (lambda: host.think("?"), "thought"),
        "secrets": (lambda: host.secrets.get("key"), "dummy"),
        "files": (lambda: host.files.read("a"), "dummy"),
        "auth": (lambda: host.log_in("mail"), "dummy"),
        "voice": (host.hear, "heard"),
        "system": (lambda: host.machine()["platform"], "linux"),
        "pet:move": (host.pet.wave, None),
    }
    for permission, (use, result) in uses.items():
        with pytest.raises(PermissionError, match=permission):
            use()
        harness.grant(permission)
        assert use() == result
    assert len(harness.denied) == len(uses)
    with pytest.raises(FileNotFoundError):
        host.files.read("b")
    with pytest.raises(UserError, match="Did you mean 'net'"):
        harness.deny("nett")


@pytest.mark.parametrize(
    ("misuse", "cause"),
    [
        (lambda host: host.pet.speak(3), "takes str for text, not 3"),
        (lambda host: host.pet.speak("a", True), "does not fit pet.speak"),
        (lambda host: host.pet.bubble({"title": "a", "tone": "shrill"}), "Card for card"),
        (lambda host: host.pet.mood(), r"harness.stub\('pet.mood'"),
        (lambda host: host.pet.name, "the plugin read pet.name"),
        (lambda host: host.think("?"), r"harness.ai.append"),
    ],
)
def test_a_misuse_fails_even_if_the_plugin_swallows_it(misuse, cause):
    def start(host):
        with pytest.raises(AssertionError):
            misuse(host)

    with pytest.raises(AssertionError, match=cause):
        harness_for(start, permissions=["ai"]).start()


def test_stubs_and_names_follow_the_interface():
    harness = harness_for()
    harness.stub("pet.name", "Tom")
    harness.stub("pet.mood", lambda: "fine")
    assert harness.host.pet.name == "Tom"
    harness.host.pet.speak("Hi there", loud=True)
    harness.expect_said("Hi")
    harness.expect_said({"loud": True})
    with pytest.raises(AssertionError, match="gives int"):
        harness.host.pet.mood()
    with pytest.raises(AttributeError, match="Pet has no 'speek'"):
        harness.host.pet.speek("a")
    with pytest.raises(UserError, match="Did you mean 'mood'"):
        harness.stub("pet.moood", 1)
    with pytest.raises(AssertionError, match="too few arguments for its role"):
        PluginHarness(print, Host, roles={"pet.wave": "say"}).host.pet.wave()
    with pytest.raises(UserError, match="'talk' is not a role"):
        PluginHarness(print, Host, roles={"pet.speak": "talk"})


def test_an_async_plugin_inside_an_async_test():
    tasks = []

    async def start(host):
        async def check():
            host.pet.speak(f"status {(await host.get('https://example.invalid')).status}")

        host.timers.every("1h", check)
        tasks.append(asyncio.create_task(asyncio.Event().wait()))
        host.listen("poke", lambda: asyncio.ensure_future(check()))

    async def scenario():
        harness = harness_for(start, permissions=["net"]).start()
        harness.net["*"] = Response(200)
        harness.clock.advance("1h")
        harness.emit("poke")
        assert harness.said == ["status 200"] * 2
        harness.net["*"] = TimeoutError("too slow")
        with pytest.raises(TimeoutError, match="too slow"):
            harness.emit("poke")
        harness.stop()
        assert tasks[0].cancelled()

    asyncio.run(scenario())


class Published(Protocol):
    files: Files
    version: str

    def say(self, text: str | None, times: int = 1) -> None: ...


class RealFiles:
    def read(self, path: str) -> str:
        return path

    def write(self, path, text):
        pass


class Real:
    files: RealFiles = RealFiles()
    version: str = "1"

    def say(self, text: "None | str", times: int = 1) -> None:  # noqa: RUF036
        pass


@pytest.mark.parametrize(
    ("changes", "drift"),
    [
        ({"secret": lambda self: 1}, "secret: the runtime has it, but it is not published"),
        ({"say": lambda self, text, times=2: None}, "say: it is published as"),
        ({"say": lambda self, words, times=1: None}, "but the runtime's is (words"),
        ({"version": 1}, "version: it is published as str"),
        (
            {"files": SimpleNamespace(read=lambda path: "")},
            "files.write: it is published, but the runtime lacks it",
        ),
        ({"files": type("Lazy", (Files,), {})()}, "files.read: it is published, but the runtime lacks it"),
    ],
)
def test_conformance(changes, drift):
    assert_conforms(Real, Published)
    assert_conforms(Real(), Published)
    with pytest.raises(AssertionError, match=re.escape(drift)):
        assert_conforms(type("Drifted", (Real,), changes)(), Published)


def test_conformance_of_types_and_async():
    class Retyped(RealFiles):
        def read(self, path: str) -> bytes: ...
        async def write(self, path, text): ...

    with pytest.raises(AssertionError, match=r"(?s)read: .* -> bytes.*write: .* async"):
        assert_conforms(Retyped, Files)
    assert_conforms(Retyped, Files, ignore=["read", "write"])


def test_every_template_is_valid_and_its_tests_pass(project, monkeypatch):
    monkeypatch.chdir(project.root)
    main(["new", "--template", "blank", "Café Bot"])
    main(["new", "--template", "Reminder"])
    main(["new", "--template", "assistant"])
    assert main(["validate", "Café Bot", "reminder-plugin", "assistant-plugin/plugin.json"]) == 0
    assert json.loads((project.root / "Café Bot/plugin.json").read_bytes())["id"] == "cafe-bot"
    run = project.run(sys.executable, "-m", "pytest")
    assert "5 passed" in run.stdout, run
    main(["new", "--template", "reminder-plugin", "copy"])
    assert main(["validate", "copy"]) == 0
    for args, cause in {
        ("new", "copy"): "is not empty",
        ("new", "--template", "remindr"): "mean 'reminder'",
    }.items():
        with pytest.raises(UserError, match=cause):
            main(list(args))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"id": "My Plugin", "version": 1}, r"id must be lower-case.*\n  version must be"),
        ({"Permissions": []}, "Did you mean 'permissions'"),
        ({"permissions": ["nett"]}, "Did you mean 'net'"),
        ({"files": ["Icon.PNG"]}, "does not exist. Did you mean 'icon.png'"),
        ({"files": ["../noxfile.py"]}, "outside the plugin's folder"),
        ({"files": "icon.png"}, "must be a list"),
        ({"entry": "nested.py"}, r"does not define start\(host\)"),
        ({"entry": "broken.py"}, "does not parse"),
        ({"manifest_version": 2}, "newer nox-layers"),
    ],
)
def test_validate(project, change, cause):
    good = {
        "id": "a",
        "name": "A",
        "version": "1.0.0",
        "entry": "main.py",
        "permissions": ["pet"],
        "colour": 1,
    }
    sources = {
        "main.py": "1 / 0\ndef start(host): ...",
        "nested.py": "class A:\n def start(): ...",
        "broken.py": "(",
    }
    project.write({f"p/{name}": text for name, text in (sources | {"icon.png": ""}).items()})
    manifest = project.root / "p/plugin.json"
    manifest.write_text(json.dumps(good), encoding="utf-8-sig")
    command = ["validate", str(manifest.parent), "--permissions", "pet"]
    assert main(command) == 0
    manifest.write_text(json.dumps(good | change))
    with pytest.raises(UserError, match=cause):
        main(command)
