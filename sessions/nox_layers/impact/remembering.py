"""After a job of ``changed``: gathers its traces, and stores those that its record vouches for."""

from pathlib import Path

from nox_layers.evidence.records import Finding, Record
from nox_layers.impact import setup
from nox_layers.impact import store as stored
from nox_layers.impact.merging import Collection, Merger, Run, Traces, read_traces
from nox_layers.impact.present import Present
from nox_layers.impact.selection import Selection
from nox_layers.plan.arguments import split_arguments
from nox_layers.plugin.tracing.units import Graph
from nox_layers.plugin.tracing.uses import Uses
from nox_layers.steps.launch import Launch
from nox_layers.system.files import locked

#: Of the Python processes that nox itself started, such as a migration.
ROOT_LOG = "root.log"


class Memory:
    def __init__(
        self, launch: Launch, selection: Selection, before: Present, folder: Path, started: int
    ) -> None:
        self._launch, self._selection, self._before = launch, selection, before
        self._folder, self._started = folder, started
        request, layer = launch.request, launch.layer
        self.is_filtered = layer.runs_pytest and (
            split_arguments(request.args, layer.folder)[1] or bool(request.options.get("shard"))
        )

    def remember(self, record: Record) -> int:
        """Returns how many collected tests were left out as unaffected."""
        launch, before = self._launch, self._before
        packages = before.setup[setup.PACKAGES] or launch.virtualenv.fingerprint()
        present = Present(before.root, before.cache, before.env, {**before.setup, setup.PACKAGES: packages})
        faults = [finding for finding in [*launch.findings, *record.findings] if finding.fails]
        traces = [self._own_traces(record, present), *read_traces(self._folder)]
        left = max((each.collection.left for each in traces if each.collection), default=0)
        has_build = bool(launch.layer.keys.build)
        run = Run(traces, self._selection, self._started, before, self.is_filtered, has_build)
        with locked(launch.cache / "traces.lock"):
            # Another run may have added to it since we selected.
            store, _ = stored.load(launch.cache / stored.FILE)
            merger = Merger(store, present, run)
            merger.merge()
            self._blame(store, merger, record, faults)
            merger.finish()
            try:
                stored.save(launch.cache / stored.FILE, store)
            except UnicodeEncodeError as error:
                (launch.cache / stored.FILE).unlink(missing_ok=True)
                text = f"nothing was recorded, as {error.object!a} is not valid text: rename it"
                record.findings.append(Finding("changed", text))
        return left

    def _own_traces(self, record: Record, present: Present) -> Traces:
        layer = self._launch.layer
        uses = Uses(str(present.root), present.outlines, self._started)
        uses.use_log(str(self._folder / ROOT_LOG))
        uses.finish()
        uses.shared.update(setup.shared_facts(layer, present, record.details.get("inputs")))
        if not layer.runs_pytest:
            uses.shared.add(uses.walk)
        graph = Graph(uses.sources, uses.shared)
        graph.finish()
        if layer.runs_pytest:
            return Traces(graph.facts, graph.links)
        # A command is one test with no name.
        result = ("", "", record.status == "passed", [0])
        return Traces(graph.facts, graph.links, [result], Collection({"": 0}, {"": [""]}))

    def _blame(self, store: stored.Store, merger: Merger, record: Record, faults: list[Finding]) -> None:
        """Whatever turned the layer red must happen again next time, so some test must stay selected."""
        named = {test.id for test in record.failures} | {fault.test for fault in faults if fault.test}
        names = {test.partition("::")[2] for test in named} - {""}
        selected = [(file, name) for file, tests in self._selection.tests.items() for name in tests]
        passed = set(merger.passed)
        blamed = []
        if record.status != "passed-serially" or faults:
            # A test that crashed its worker left no trace, and one may pass only to be failed by a finding.
            blamed = [
                (file, name) for file, name in {*selected, *passed} if _is_named(file, name, names, named)
            ]
        has_unrun = any(
            trace == stored.NOT_RUN for file in store.files.values() for trace in file.tests.values()
        ) or not passed.issuperset(selected)
        is_explained = merger.has_failures or blamed or (record.reason == "interrupted" and has_unrun)
        is_all_skipped = record.status == "empty" and not self._selection.unaffected
        reason = stored.FAILED
        if is_all_skipped:
            blamed, reason = [*passed], stored.ALL_SKIPPED
        elif any(not fault.test for fault in faults) or (
            record.status in ("failed", "incomplete") and not is_explained
        ):
            blamed, reason = [*selected, *passed], stored.LAYER_FAILED
            store.walk = None
        for file, name in blamed:
            if file in store.files and name in store.files[file].tests:
                store.files[file].tests[name] = reason


def _is_named(file: str, name: str, names: set[str], ids: set[str]) -> bool:
    """pytest's ids start at its own root, which may lie above or below the project's."""
    base = file.rpartition("/")[2]
    return name in names and any(test.endswith(f"{base}::{name}") for test in ids)
