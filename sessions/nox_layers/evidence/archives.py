"""Takes secrets out of the text in a zip file, which is what a browser's trace is."""

import contextlib
import io
import json
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nox_layers.evidence.secrets import Scrubber, is_text, scrub_json_strings
from nox_layers.system.files import write_atomically

#: The members of Playwright's traces that hold a JSON object on each line.
_EVENTS = (".trace", ".network")
#: A shorter cookie is a preference, such as a language, and hiding it would garble the page.
_SHORTEST_COOKIE = 12


def scrub_archive(file: Path, scrubber: Scrubber) -> None:
    try:
        with zipfile.ZipFile(file) as archive:
            members = {member: archive.read(member) for member in archive.infolist()}
    except (zipfile.BadZipFile, RuntimeError):
        return  # It is a test's own, damaged or encrypted: we keep only whole traces.
    texts = {
        member: data.decode("utf-8", "surrogateescape") for member, data in members.items() if is_text(data)
    }
    events = [text for member, text in texts.items() if member.filename.endswith(_EVENTS)]
    scrubber = scrubber.knowing({secret for text in events for secret in _logins(text)})
    changed = {}
    for member, text in texts.items():
        has_events = member.filename.endswith(_EVENTS)
        if (clean := scrub_json_strings(text, scrubber) if has_events else scrubber(text)) != text:
            changed[member] = clean.encode("utf-8", "surrogateescape")
    if changed:
        with zipfile.ZipFile(rewritten := io.BytesIO(), "w") as archive:
            for member, data in (members | changed).items():
                archive.writestr(member, data, compresslevel=1)
        write_atomically(file, rewritten.getvalue())


def _logins(events: str) -> list[tuple[str, str]]:
    """What the browser typed and was sent, each under a name that tells whether it is a secret."""
    found: list[tuple[str, str]] = []

    def note(value: dict[str, Any]) -> dict[str, Any]:
        found.extend((name, text) for name, text in _named_values(value) if isinstance(text, str))
        return value

    for line in events.split("\n"):
        with contextlib.suppress(ValueError, RecursionError):
            json.loads(line, object_hook=note)
    return found


def _named_values(value: dict[str, Any]) -> Iterator[tuple[str, object]]:
    match value:
        case {"type": "password", "__playwright_value_": typed} | {"password": typed}:
            yield "password", typed
        case {"name": str(name), "value": str(text)} if name.lower().endswith("authorization"):
            yield "token", text.rpartition(" ")[2]
        case {"name": str(name), "value": text}:  # A header, or a field of a form, a query or the storage.
            yield name, text
        case {"cookies": list(cookies)}:
            for cookie in cookies:
                if isinstance(cookie, dict) and len(str(cookie.get("value"))) >= _SHORTEST_COOKIE:
                    yield "session_token", cookie["value"]
