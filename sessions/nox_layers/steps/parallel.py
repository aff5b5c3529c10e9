"""Tells the workers plugin what it may use, and settles a failure that parallelism may have caused."""

import contextlib
import json
import shlex
from dataclasses import replace

from nox_layers import protocol
from nox_layers.durations import parse_duration
from nox_layers.evidence.records import Finding, Record
from nox_layers.evidence.results import read_results
from nox_layers.plan.arguments import split_arguments
from nox_layers.plan.trust import Trust
from nox_layers.plugin.workers.options import ASKED_ONCE, PLUGIN, Facts, Options, output_file
from nox_layers.steps import Proceed
from nox_layers.steps.launch import Launch
from nox_layers.steps.workers import WorkerKeys
from nox_layers.system import sizing
from nox_layers.terminal import say
from nox_layers.words import some

_NAMED = 5


def run_in_parallel(launch: Launch, keys: WorkerKeys, proceed: Proceed) -> Record:
    options = _options(launch, keys)
    trust = Trust.read(launch.project, launch.job.name)
    on_trial = keys.workers is None and launch.request.options.get("workers") is None
    # A second run could hide a flaky test, or cost money.
    may_repeat = on_trial and not launch.request.strict and not launch.layer.keys.paid
    if on_trial and trust.conflicts:
        options.held_back = (
            f"{some(trust.conflicts, _NAMED)} failed in parallel before; set `workers` to try again"
        )
    elif on_trial and not may_repeat:
        options.splittable = trust.split
        if not trust.earned:
            options.held_back = (
                "the layer has not passed in parallel here yet; set `workers` to skip that wait"
            )
    if options.shard or options.shuffle_seed is not None:
        # Tests that come from a set must be the same, in the same order, in every job and every repeat.
        launch.env.setdefault("PYTHONHASHSEED", str((options.shuffle_seed or 0) % 2**32))

    record, facts = _run(launch, options, proceed)
    if facts.mode != "one" and record.status == "passed":
        learned = Trust(
            earned=trust.earned or facts.whole,
            split=sorted({*trust.split, *facts.split}),
            conflicts=[] if facts.whole and keys.workers else trust.conflicts,
        )
        if learned != trust:
            learned.write(launch.project, launch.job.name)
    elif may_repeat and _is_in_doubt(record, facts, trust):
        record, facts = _settle(
            launch, replace(options, asked=1, last_failed=facts.last_failed), record, proceed
        )
    elif on_trial and trust.conflicts and facts.reason == options.held_back:
        record.findings.append(Finding("workers", f"ran in one process: {facts.reason}"))
    if options.shuffle_seed is not None and record.status in ("failed", "incomplete"):
        record.findings.append(Finding("shuffle", f"repeat this order: {_repeat(launch, options, facts)}"))
    return record


def _options(launch: Launch, keys: WorkerKeys) -> Options:
    options = Options(**launch.plugins.get(PLUGIN, {}))
    given, sharing = launch.request.options, max(1, launch.flags.parallel)
    if given.get("workers") == "auto":
        options.count = None
    elif given.get("workers"):
        options.asked = given["workers"]
    elif options.count is None and keys.count != "auto":
        options.count = keys.count
    if keys.spawn or given.get("spawn"):
        options.spawn = "the layer has spawn = true" if keys.spawn else ASKED_ONCE
    options.cpus = max(1, sizing.usable_cpus() // sharing)
    options.free_memory = sizing.free_memory() // sharing
    options.shard = [int(number) for number in given["shard"].split("/")] if given.get("shard") else None
    options.shuffle_seed = given.get("shuffle_seed")
    options.test_timeout = parse_duration(keys.test_timeout) if keys.test_timeout else None
    options.timings = str(launch.cache / "timings.json")
    options.whole &= not options.shard and not split_arguments(launch.request.args, launch.layer.folder)[1]
    return options


def _run(launch: Launch, options: Options, proceed: Proceed) -> tuple[Record, Facts]:
    # Last, so that what other modules' ``begin`` opens counts as ours.
    launch.plugins.pop(PLUGIN, None)
    launch.plugins[PLUGIN] = vars(options)
    record = proceed(launch)
    facts = Facts.read(launch.folder) or Facts()
    shown = ("mode", "count", "reason", "random_seed")
    record.details["workers"] = {name: getattr(facts, name) for name in shown}
    if record.status == "failed" and record.failures and record.failures[0].id.startswith("worker "):
        record.reason = record.failures[0].message.partition("\n")[0].rstrip(":")
    if facts.mode == "spawn":
        record.findings.append(Finding("workers", f"spawned its workers: {facts.reason}", quiet=True))
    if facts.shard:
        record.details["shard"] = facts.shard
        if record.status == "empty" and facts.shard["total"]:
            # The other shards have the tests; the merge checks that.
            record.optional, record.remedy = True, None
            record.reason = "no test of this shard had anything to run"
    if record.status == "incomplete" and (file := _file_being_collected(launch)):
        record.reason = f"{record.reason}, while collecting {file}"
    stack = output_file(launch.folder, "main")
    if record.status == "incomplete" and stack.is_file() and stack.stat().st_size:
        say(stack.read_text(encoding="utf-8", errors="replace"))
        record.remedy = "it passed `test-timeout`: see its stack above"
        record.findings.append(Finding("timeout", "the stack of a test past its timeout", path=stack.name))
    return record, facts


def _file_being_collected(launch: Launch) -> str | None:
    with contextlib.suppress(OSError, ValueError, IndexError):
        kind, *values = json.loads((launch.folder / protocol.RESULTS).read_bytes().splitlines()[-1])
        return values[0] if kind == "collecting" else None
    return None


def _is_in_doubt(record: Record, facts: Facts, trust: Trust) -> bool:
    if facts.mode == "one" or facts.given or record.status not in ("failed", "incomplete"):
        return False
    if record.reason and record.reason.startswith("timed out"):
        return False
    # Trust covers the splits that have been tried. Any other may have parted tests that need each other.
    untried = set(facts.split) - set(trust.split)
    parted = bool(record.failures) and all(test.id.partition("::")[0] in untried for test in record.failures)
    return not trust.earned or parted


def _settle(launch: Launch, options: Options, parallel: Record, proceed: Proceed) -> tuple[Record, Facts]:
    say(f"{launch.job.name}: that failed in parallel, so running it again in one process")
    second = launch.again("serial")
    record, facts = _run(second, options, proceed)
    record.folder = str(second.folder)
    before, after = read_results(launch.folder), read_results(second.folder)
    passed = {test.id for test in after.tests.values() if test.outcome not in ("failed", "not_run")}
    conflicts = [test.id for test in before.tests.values() if test.outcome == "failed" and test.id in passed]
    if record.status == "passed":
        record.status = "passed-serially"
        conflicts = conflicts or [error.id for error in before.errors] or ["the layer"]
        record.reason = f"{some(conflicts, _NAMED)} failed in parallel, and passed in one process"
        record.remedy = "the layer stays in one process: mark what shares state `serial`, then set `workers`"
    if conflicts:
        Trust(conflicts=conflicts).write(launch.project, launch.job.name)
        record.details["workers"]["conflicts"] = conflicts
        why = {test.id: test.message for test in parallel.failures}
        record.findings += [
            Finding(
                "parallel", f"failed only in parallel: {why.get(test, parallel.reason)}", test, quiet=True
            )
            for test in conflicts
            if test in why or test == "the layer"
        ]
        if record.status != "passed-serially":
            record.findings.append(Finding("parallel", f"{some(conflicts, _NAMED)} failed only in parallel"))
    return record, facts


def _repeat(launch: Launch, options: Options, facts: Facts) -> str:
    words = ["nox", "-s", launch.job.session, "--", "--shuffle-seed", str(options.shuffle_seed)]
    words += ["--workers", str(facts.count)]
    if options.shard:
        words += ["--shard", launch.request.options["shard"]]
    return shlex.join([*words, *launch.request.args])
