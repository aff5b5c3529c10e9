"""The step around each job of ``changed``: select, run with the tracer, and remember."""

import functools
import shutil
from typing import TYPE_CHECKING

import msgspec

from nox_layers import tree
from nox_layers.config.paths import relative
from nox_layers.evidence.records import Finding, Record
from nox_layers.impact import bytecode, setup
from nox_layers.impact import store as stored
from nox_layers.impact.present import WHOLE, Present
from nox_layers.impact.selection import Selection, select
from nox_layers.plan.arguments import split_arguments
from nox_layers.plugin import tracing
from nox_layers.steps import Proceed, Step
from nox_layers.steps.launch import Launch
from nox_layers.terminal import say
from nox_layers.words import count

if TYPE_CHECKING:
    from nox_layers.impact.difference import Difference
    from nox_layers.impact.groups import Groups

_LEAVING_OUT = "nox_layers.plugin.tracing.leaving_out"
_RECORDING = "nox_layers.plugin.tracing.recording"
_REASONS_KEPT = 20


def leave_out(launch: Launch, selection: Selection) -> None:
    """Have pytest run only what is selected."""
    launch.plugins[_LEAVING_OUT] = selection.options()
    if selection.is_partial:
        # Part of a layer must not earn the whole of it the workers' trust.
        launch.steer_workers(whole=False)


class Changed(Step):
    def __init__(self, difference: "Difference | None") -> None:
        self._difference = difference
        self._by_groups = functools.cache(self._select_by_groups)
        self._groups: Groups | None = None

    def _select_by_groups(self) -> dict[str, str] | str:
        assert self._difference and self._groups
        difference = self._difference
        return difference.error or self._groups.select([*difference.paths, *difference.outside()])

    def decide(self, launch: Launch) -> tuple[Selection, Present, stored.Store]:
        project, layer, request = launch.project, launch.layer, launch.request
        options = {k: v for k, v in request.options.items() if v and k not in setup.HARMLESS_OPTIONS}
        args = split_arguments(request.args, layer.folder)[0] if layer.runs_pytest else []
        # Another layer's claim can take a test from this one, or give one back.
        claims = [
            (each.name, each.keys.paths, each.keys.marker, each.keys.exclude)
            for each in project.layers.values()
        ]
        digests = {
            setup.PACKAGES: launch.virtualenv.fingerprint(),
            setup.SETTINGS: tree.digest([layer, claims if layer.runs_pytest else None]),
            setup.ARGUMENTS: tree.digest([args, options]),
        }
        present = Present(project.root, launch.cache, dict(launch.env), digests)
        store, problem = stored.load(launch.cache / stored.FILE)
        if request.options.get("shard"):
            # Each shard must split the same tests, whatever its own machine has seen.
            store = stored.Store()
        selection = select(store, present, self._difference)
        if problem:
            selection.search = problem
            selection.warnings.append(f"{problem}, so every test is selected")
        elif self._difference and store.walk is None:
            self._narrow(selection, launch, present)
        if self._difference and self._difference.error:
            selection.warnings.append(f"{self._difference.error}; every test is selected")
        return selection, present, store

    def _narrow(self, selection: Selection, launch: Launch, present: Present) -> None:
        """With no complete record, the groups say where to look."""
        from nox_layers.impact.groups import Groups

        assert self._difference
        groups = self._groups = self._groups or Groups(launch.project)
        if isinstance(chosen := self._by_groups(), str):
            selection.search = chosen
            return
        chosen = dict.fromkeys(groups.always_run, "it has a test marked always_run") | chosen
        files = groups.of_layer(launch.layer, chosen)
        if launch.layer.runs_pytest:
            selection.files = {file: chosen[file] for file in files} | selection.files
            selection.search, selection.only = None, sorted({*selection.files, *selection.tests})
        else:
            inputs = setup.command_inputs(launch.layer, present)
            paths = sorted(self._difference.paths)
            touched = (p for p in paths for s in inputs if s in (".", p) or p.startswith(f"{s}/"))
            reasons = (f"{path} differs from {self._difference.revision}" for path in touched)
            selection.search = next(reasons, chosen[files[0]] if files else None)

    def run(self, launch: Launch, proceed: Proceed) -> Record:
        selection, present, store = self.decide(launch)
        launch.findings += [Finding("changed", warning) for warning in selection.warnings]
        reasons = selection.reasons
        if not selection:
            record = launch.record("unaffected", _why_unaffected(selection, launch))
        else:
            more = f", and {count(len(reasons) - 1, 'other reason')}" if reasons[1:] else ""
            say(f"{launch.job.name}: selected because {reasons[0]}{more}")
            bytecode.forget_stale(store, present)
            del store
            record = self._trace(launch, proceed, selection, present)
        record.details["changed"] = {"unaffected": selection.unaffected, "reasons": reasons[:_REASONS_KEPT]}
        return record

    def _trace(self, launch: Launch, proceed: Proceed, selection: Selection, present: Present) -> Record:
        from nox_layers.impact.remembering import ROOT_LOG, Memory

        folder, layer = launch.folder / "traces", launch.layer
        folder.mkdir(parents=True)
        started = folder.stat().st_mtime_ns
        if layer.runs_pytest:
            options = {"folder": str(folder), "outlines": present.outlines, "started": started}
            launch.plugins[_RECORDING] = options
            leave_out(launch, selection)
        else:
            present.hash(present.files(relative(layer.folder, present.root), WHOLE))
        # A command in the root depends on every file, whatever it reads.
        if layer.runs_pytest or layer.folder != present.root:
            launch.startup.append(tracing.__name__)
            launch.env |= {
                tracing.ROOT_VARIABLE: str(present.root),
                tracing.LOG_VARIABLE: str(folder / ROOT_LOG),
            }
        memory = Memory(launch, selection, present, folder, started)
        try:
            record = proceed(launch)
            left = memory.remember(record)
        except KeyboardInterrupt as interruption:
            # It has a record if it came while the tests ran.
            if partial := getattr(interruption, "record", None):
                memory.remember(partial)
            raise
        finally:
            shutil.rmtree(folder, ignore_errors=True)
        if record.status == "empty" and selection.is_partial and (left or not memory.is_filtered):
            skipped = record.counts.skipped
            reason = (
                f"{count(skipped, 'affected test')} skipped"
                if skipped
                else _why_unaffected(selection, launch)
            )
            return msgspec.structs.replace(record, status="unaffected", reason=reason, remedy=None)
        if selection.unaffected:
            record.findings.append(Finding("changed", f"{count(selection.unaffected, 'test')} unaffected"))
        return record


def _why_unaffected(selection: Selection, launch: Launch) -> str:
    if not selection.unaffected:
        return "no group links it to the changes"
    what = count(selection.unaffected, "test") if launch.layer.runs_pytest else "it"
    return f"{what} passed with the same inputs"
