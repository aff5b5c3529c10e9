"""What ``groups -- check`` looks for."""

from collections.abc import Iterator

from nox_layers.errors import UserError
from nox_layers.impact import store as stored
from nox_layers.impact.difference import Difference
from nox_layers.impact.groups import Groups
from nox_layers.impact.imports import broken_imports


def check(groups: Groups, base: str | None) -> list[str]:
    """One line for each problem."""
    project, problems = groups.project, []
    for name, group in project.groups.items():
        if not group.tests:
            problems.append(f"the group {name} names no tests: give it `tests`")
        for key, patterns in (("sources", group.sources), ("tests", group.tests)):
            problems += [
                f"the group {name}: {pattern!r} in `{key}` matches nothing: correct or remove it"
                for pattern in patterns
                if not groups.matching(pattern)
            ]
    grouped = {file for name in project.groups for file in groups.tests(name)}
    problems += [
        f"{file} is in no group: add it to a group's `tests`" for file in sorted(groups.test_files - grouped)
    ]
    problems += broken_imports(groups)
    return problems + (list(_untested(groups, base)) if base is not None else [])


def _untested(groups: Groups, base: str) -> Iterator[str]:
    # What others have merged since must neither blame this branch nor excuse it.
    difference = Difference(groups.project.root, base, from_fork_point=True)
    if difference.error:
        raise UserError(f"cannot tell what changed since {base}: {difference.error}")
    for name, group in groups.project.groups.items():
        tests = groups.touched(name, "tests", difference.paths)
        sources = [path for path in groups.touched(name, "sources", difference.paths) if path not in tests]
        if group.require_tests and sources and not tests:
            yield f"the group {name} requires tests: {sources[0]} changed since {base}, and no test did"


def trace_misses(groups: Groups) -> Iterator[str]:
    """Test files that ran a group's functions, or read its files, and are not in the group."""
    used: dict[str, set[str]] = {}
    for path in groups.project.output.glob(f"cache/jobs/*/{stored.FILE}"):
        store, _ = stored.load(path)
        for name, file in store.files.items():
            numbers = set(file.traced())
            # What the file itself imports counts; what those modules import in turn does not.
            for linked in stored.unpack(store.links[file.fact]):
                if (fact := store.facts[linked]) and fact[:2] == ("module", name):
                    numbers.update(stored.unpack(store.links[linked]))
            facts = filter(None, (store.facts[number] for number in numbers))
            used.setdefault(name, set()).update(
                path
                for kind, path, guessed, _ in facts
                if kind == "function"
                or (kind == "file" and not guessed)
                or (kind == "module" and not path.endswith("__init__.py"))
            )
    for group in groups.project.groups:
        sources, tests = set(groups.sources(group)), set(groups.tests(group))
        for name in sorted(used.keys() & groups.test_files - tests):
            if reached := (used[name] & sources) - {name}:
                yield f"the group {group} misses {name}, which uses {min(reached)}: add it to `tests`"
