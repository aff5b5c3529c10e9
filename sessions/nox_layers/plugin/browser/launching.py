"""The options with which any browser of the layer is launched."""

from __future__ import annotations

import re
from typing import Any

from nox_layers.plugin import process
from nox_layers.plugin.browser import proxy, visits
from nox_layers.plugin.fixtures import server

_OWN_ROUTING = re.compile("--(proxy-|no-proxy-server|host-resolver-rules|host-rules)")
_OWN_GRAPHICS = re.compile("--.*(gpu|use-gl|angle|vulkan)")


def adjusted(engine: str, given: dict[str, Any]) -> dict[str, Any]:
    options = process.options(f"{__package__}.hooks")
    keywords = {name: value for name, value in given.items() if value is not None}
    keywords.setdefault("handle_sigint", False)  # Or Ctrl-C ends the browser before fixtures can close it.
    if options["headed"]:
        keywords["headless"] = False
    if engine != "chromium":
        return keywords
    theirs, ours = list(keywords.get("args", ())), []
    if not (keywords.get("channel") or keywords.get("executable_path")):
        is_headless = keywords.get("headless", True)
        keywords["executable_path"] = options["executable" if is_headless else "headed_executable"]
        if is_headless and options["draws_in_software"] and not any(map(_OWN_GRAPHICS.match, theirs)):
            ours.append("--in-process-gpu")  # The same pixels, without passing each frame between processes.
    if not (keywords.get("proxy") or any(map(_OWN_ROUTING.match, theirs))):
        ours += proxy.switches(server.current_url(), visits.note_refusal)
    return keywords | {"args": ours + theirs}
