"""Gives a job a private profile, withholds credentials and git's state, and switches the network guard on."""

from __future__ import annotations

import os
import re
import site
from pathlib import Path
from typing import TYPE_CHECKING

from nox_layers import system
from nox_layers.config.model import Table
from nox_layers.plugin import isolation
from nox_layers.steps import Proceed, Step

if TYPE_CHECKING:
    from argparse import ArgumentParser

    from nox_layers.evidence.records import Finding, Record
    from nox_layers.steps.launch import Launch

# What `git rev-parse --local-env-vars` lists, what hooks get besides, and the user's own settings.
_GIT_STATE = r"""(?x) GIT_(
    DIR | COMMON_DIR | (IMPLICIT_)?WORK_TREE | INDEX_FILE | PREFIX | INTERNAL_SUPER_PREFIX | NAMESPACE
    | OBJECT_DIRECTORY | ALTERNATE_OBJECT_DIRECTORIES | QUARANTINE_PATH | GRAFT_FILE | SHALLOW_FILE
    | NO_REPLACE_OBJECTS | REPLACE_REF_BASE | REFLOG_ACTION | (SEQUENCE_)?EDITOR | PUSH_\w+
    | LITERAL_PATHSPECS | (AUTHOR|COMMITTER)_\w+ | CONFIG | CONFIG_(GLOBAL|PARAMETERS|COUNT|KEY_\d+|VALUE_\d+)
)"""
# The rest are only in the report.
_MOST_FINDINGS = 10


class Keys(Table, frozen=True):
    #: What tests may reach, in place of the loopback servers that started during the run ("@default").
    allow_hosts: list[str] | None = None
    #: ``time.sleep`` returns at once in the test's own thread.
    instant_sleep: bool = False
    #: ``module:name`` of containers to clear and functions to call between tests.
    reset: list[str] = []
    #: Credentials that reach tests only under ``--record``. In replay each holds a placeholder.
    record_env: list[str] = []

    def __post_init__(self) -> None:
        for entry in self.allow_hosts or ():
            from nox_layers.plugin.isolation.hosts import check_entry

            check_entry(entry.strip())
        for target in self.reset:
            if not re.fullmatch(r"(?!\d)\w+(\.(?!\d)\w+)*[.:](?!\d)\w+(\.(?!\d)\w+)*", target):
                raise ValueError(f"{target!r} is not a reset target: write 'package.module:name'")


class Isolation(Step):
    keys = Keys

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--record", action="store_true", help="record cassettes, not replay them")
        parser.add_argument(
            "--unused-cassettes", action="store_true", help="list cassettes that no test uses"
        )

    def run(self, launch: Launch, proceed: Proceed) -> Record:
        if launch.layer.is_check:
            return proceed(launch)
        from nox_layers.evidence.records import Finding
        from nox_layers.plugin.isolation import libraries
        from nox_layers.services.scratch import Scratch

        keys = launch.layer.options(Keys)
        with Scratch("p") as scratch, libraries.provided(scratch.path, launch.virtualenv.side_folder):
            withheld = _withhold(launch, keys)
            _move_home(launch, scratch.path)
            _guard(launch, keys, scratch.path)
            _load_plugins(launch, keys)
            record = proceed(launch)
            record.findings += _noted(scratch.path)
        record.details["isolation"] = {"withheld": withheld}
        if withheld:
            text = f"{', '.join(withheld)}: to pass one to this layer, name it in needs-env"
            record.findings.append(Finding("withheld", text, quiet=record.status != "failed"))
        return record


def _withhold(launch: Launch, keys: Keys) -> list[str]:
    from nox_layers.plugin.isolation.credentials import PLACEHOLDER, is_credential

    recording = launch.request.options.get("record")
    asked = {*launch.layer.needed_variables, *launch.layer_env}
    asked.update(keys.record_env if recording else ())
    names = [
        name for name in launch.env if (is_credential(name) or name in keys.record_env) and name not in asked
    ]
    withheld = sorted(name for name in names if launch.env.pop(name))
    if not (recording or launch.layer.keys.paid):
        # Loaders leave a variable that is set. The network guard would not stop a child such as Node.
        loadable = _keys_in_files(launch) - asked
        launch.env |= dict.fromkeys(loadable, PLACEHOLDER)
        withheld = sorted({*withheld, *loadable})
    if not recording:
        launch.env |= {name: PLACEHOLDER for name in keys.record_env if name not in asked}
    launch.env = {name: value for name, value in launch.env.items() if not re.fullmatch(_GIT_STATE, name)}
    return withheld


def _keys_in_files(launch: Launch) -> set[str]:
    """The providers' keys in .env files. A short one is a dummy; an address cannot have a stand-in."""
    from nox_layers.config.env_files import env_file_variables
    from nox_layers.plugin.isolation.credentials import SECRET_NAMES

    return {
        name
        for name, value in env_file_variables(launch.project)
        if name.upper() in SECRET_NAMES and name.upper().endswith(("_API_KEY", "_TOKEN")) and len(value) >= 20
    }


def _move_home(launch: Launch, folder: Path) -> None:
    from nox_layers.plugin.isolation.profile import make_profile
    from nox_layers.plugin.isolation.tools import tool_variables

    if system.IS_ROOT:
        folder.chmod(0o711)  # Servers that refuse to run as root must get through to the temporary folder.
    if launch.flags.no_venv and site.ENABLE_USER_SITE and os.path.isdir(site.getusersitepackages()):
        launch.env.setdefault("PYTHONUSERBASE", site.getuserbase())  # pytest itself may be there.
    launch.env |= tool_variables(launch.env, folder / "tools")
    launch.env |= make_profile(folder / "job", launch.env)


def _guard(launch: Launch, keys: Keys, folder: Path) -> None:
    from nox_layers.plugin.isolation import hosts, policy
    from nox_layers.system import listeners

    (folder / policy.LISTENERS).write_bytes(os.fsencode("\n".join(listeners.snapshot())))
    entries = [hosts.DEFAULT] if keys.allow_hosts is None else [entry.strip() for entry in keys.allow_hosts]
    if launch.layer.keys.paid or launch.layer.name == "network":
        entries += hosts.outside(launch.env)
    # All three, so that nothing is left of a run around this one.
    launch.env[isolation.FOLDER_VARIABLE] = str(folder)
    launch.env[isolation.HOSTS_VARIABLE] = "\n".join(entries)
    launch.env[isolation.SERVICES_VARIABLE] = ""
    launch.startup.append(f"{isolation.__name__}.guard")


def _load_plugins(launch: Launch, keys: Keys) -> None:
    options, package = launch.request.options, isolation.__name__
    launch.plugins[f"{package}.hooks"] = {"keep": list(launch.layer_env)}
    if keys.instant_sleep:
        launch.plugins[f"{package}.sleep"] = {}
    if keys.reset:
        launch.plugins[f"{package}.reset"] = {"targets": keys.reset}
    if options.get("record"):
        launch.plugins[f"{package}.cassettes"] = {"record": True, "secrets": keys.record_env}
    if options.get("unused_cassettes"):
        launch.plugins[f"{package}.unused"] = {"wanted": True}


def _noted(folder: Path) -> list[Finding]:
    import json

    from nox_layers.evidence.records import Finding
    from nox_layers.plugin.isolation.policy import NOTES

    file = folder / NOTES
    lines = list(dict.fromkeys(file.read_bytes().splitlines())) if file.exists() else []
    notes = enumerate(map(json.loads, lines))
    return [Finding(kind, text, test, quiet=number >= _MOST_FINDINGS) for number, (kind, text, test) in notes]


STEP = Isolation()
