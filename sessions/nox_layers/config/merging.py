"""Lays the configured layers over the found ones. Tables in, tables out; the loader validates them."""

import re
from pathlib import Path
from typing import Any

from nox_layers.config import discovery
from nox_layers.config.discovery import CHECKS, UNIT, WELL_KNOWN
from nox_layers.config.model import SECTION
from nox_layers.config.paths import existing_folder, matches, relative
from nox_layers.config.reading import read_text
from nox_layers.config.suite import Suite, find_suite, pytest_settings

Raw = dict[str, Any]
#: The other defaults are about tests.
_CHECK_DEFAULTS = ("cwd", "env", "lock", "timeout")
#: A layer called e2e with one of these wants a browser, whatever its tests look like.
_BROWSER_KEYS = {"serve", "projects", "seed", "browser-path"}
_OTHER_TESTS = re.compile(r"--x?doctest|--nb(val|make)|pytest_collect_file")


def _runs_pytest(name: str, raw: Raw) -> bool:
    return "command" not in raw and name not in CHECKS and raw.get("kind") not in CHECKS


class Merger:
    def __init__(self, file: Path, defaults: Raw, configured: dict[str, Raw]) -> None:
        self._file, self._root, self._defaults, self._configured = file, file.parent, defaults, configured
        self._suites = discovery.find_suites(
            existing_folder(file, f"{SECTION}.cwd", defaults.get("cwd", "."))
        )
        self.found: dict[str, Raw] = {}
        #: For each well-known name, the layers of that name in the projects other than the main one.
        self.members: dict[str, list[str]] = {}
        for suite in self._suites:
            prefix = self._prefix(suite)
            for name, raw in self._unclaimed(suite, prefix).items():
                self.found[prefix + name] = raw | discovery.cwd_key(self._root, suite.folder)
                if prefix:
                    self.members.setdefault(name, []).append(prefix + name)
        self.found |= discovery.find_check_layers(self._root, self._suites[0].folder)

    def _prefix(self, suite: Suite) -> str:
        if len(self._suites) == 1 or suite.folder == self._root:
            return ""
        is_unique = sum(other.folder.name.lower() == suite.folder.name.lower() for other in self._suites) == 1
        name = suite.folder.name if is_unique else relative(suite.folder, self._root)
        return re.sub(r"[^\w.]+", "-", name.lower()) + "-"

    def _unclaimed(self, suite: Suite, prefix: str) -> dict[str, Raw]:
        """A suite's layers, less the paths and markers that configured layers have taken."""
        layers = {}
        taken = {
            name: self._paths_from(suite.folder, raw) if _runs_pytest(name, raw) else []
            for name, raw in self._configured.items()
        }
        claimed = [path for paths in taken.values() for path in paths]
        for name, raw in discovery.find_test_layers(suite).items():
            others = [other for other in self._configured if other != prefix + name]
            paths = [
                path for path in raw.pop("paths", []) if all(path not in taken[other] for other in others)
            ]
            if raw.get("marker") in [self._configured[other].get("marker", "") for other in others]:
                del raw["marker"]
            if paths or "marker" in raw:
                layers[name] = ({"paths": paths} if paths else {}) | raw
                # A layer's own paths replace those that were found for it.
                claimed += [] if "paths" in self._configured.get(prefix + name, {}) else paths
        # A configured layer with no paths of its own gets the folder of its name.
        for name, raw in self._configured.items():
            if not {"paths", "command", "cwd"} & set(raw):
                claimed += discovery.find_claim(suite, name).get("paths", [])
        if self._has_left_overs(suite, claimed) or not (layers or set(self._configured) - set(CHECKS)):
            layers.setdefault(UNIT, {})
        return layers

    def _has_left_overs(self, suite: Suite, claimed: list[str]) -> bool:
        """Whether pytest may find a test that no path claims."""
        inside = tuple("" if path == "." else f"{path}/" for path in claimed)
        tables = [raw for name, raw in self._configured.items() if _runs_pytest(name, raw)]
        if any(not f"{name}/".startswith(inside) for name in suite.files):
            return True
        if any(raw.get("exclude") for raw in tables):
            return True
        # Doctests and plugins' own kinds of test are in files that we do not know.
        settings = (pytest_settings(suite.folder) or ("", {}))[1]
        starts = settings.get("testpaths", [])
        starts = starts.split() if isinstance(starts, str) else starts
        above = {parent for path in claimed for parent in Path(path).parents}
        for start in (relative(path, suite.folder) for one in starts for path in matches(suite.folder, one)):
            if Path(start) not in above and not f"{start}/".startswith(inside):
                return True
        texts = [read_text(suite.folder / folder / "conftest.py") for folder in above]
        words = f"{settings.get('addopts')} {self._defaults.get('args')} {texts}"
        return "" not in inside and bool(_OTHER_TESTS.search(words))

    def _paths_from(self, folder: Path, raw: Raw) -> list[str]:
        """A configured layer's paths, from a suite's folder."""
        paths = raw.get("paths")
        starts = [self._root / str(raw["cwd"])] if "cwd" in raw else [folder, self._root]
        return [
            relative(match, folder)
            for path in (paths if isinstance(paths, list) else [])
            for start in starts
            for match in matches(start, str(path))
        ]

    def merge(self, name: str, own: Raw) -> Raw:
        """One layer's keys: its own, over what was found and what its name implies, over the defaults."""
        found = self.found.get(name)
        implied = {"kind": name} if name in CHECKS else WELL_KNOWN.get(name, {})
        if isinstance(own.get("env"), dict):
            own = own | {"env": self._defaults.get("env", {}) | own["env"]}
        if name in CHECKS or own.get("kind") in CHECKS:
            shared = {key: value for key, value in self._defaults.items() if key in _CHECK_DEFAULTS}
            return shared | implied | (found or {}) | own
        if name == "e2e" and (found or "command" in own) and not _BROWSER_KEYS & set(own):
            implied = {}
        if "command" in own:
            # What was found, and the default args, are for pytest.
            return self._defaults | {"args": []} | implied | own
        return self._defaults | implied | self._place(name, found, own)

    def _place(self, name: str, found: Raw | None, own: Raw) -> Raw:
        """A pytest layer's keys, with its folder and its claim settled."""
        main = self._suites[0].folder if len(self._suites) == 1 else self._root
        usual = self._root / found.get("cwd", ".") if found is not None else main
        folder = (
            existing_folder(self._file, f"{SECTION}.layers.{name}.cwd", own["cwd"]) if "cwd" in own else usual
        )
        if found is None or folder != usual:
            suite = next((suite for suite in self._suites if suite.folder == folder), None)
            found = discovery.find_claim(suite or find_suite(folder, []), name)
            if name != UNIT and not {"paths", "marker"} & {*found, *own}:
                found["marker"] = name
        raw = found | own | {"cwd": relative(folder, self._root)}
        if "cwd" not in own and isinstance(own.get("paths"), list):
            # With no cwd of its own, a layer's paths may start at the found project or at the root.
            raw["paths"] = [
                relative(self._root / path, folder)
                if isinstance(path, str) and not matches(folder, path) and matches(self._root, path)
                else path
                for path in own["paths"]
            ]
        return raw
