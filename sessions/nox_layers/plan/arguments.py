"""Which arguments a layer gets, and what they mean to us."""

import os
import re
from pathlib import Path

from nox_layers.config.model import Layer, Project
from nox_layers.plan.model import Request

# pytest's options that choose tests, and those that change only the order or the output.
_FILTERS_WITH_VALUE = {"-k", "-m", "--deselect", "--ignore", "--ignore-glob"}
_FILTERS = re.compile(r"-[km].+|--(deselect|ignore|ignore-glob)=.*|--(lf|last-failed|sw|stepwise|sw-skip)")
_HARMLESS_WITH_VALUE = {
    "--tb",
    "--maxfail",
    "--durations",
    "--color",
    "--junitxml",
    "--junit-xml",
    "-r",
    "-n",
}
#: Their value is a path that chooses no test.
_WITH_PATH = {"--cov", "--cov-config", "--html", "--basetemp", "--rootdir", "--confcutdir", "--log-file"}
_HARMLESS = re.compile(
    r"-[qvxsl]+|-r\w+|-n\w+|--(tb|maxfail|durations|color|junit-?xml)=.*"
    r"|--(quiet|verbose|exitfirst|showlocals|ff|failed-first|nf|no-header|no-summary|disable-warnings|pdb|co)"
    r"|--collect-only"
)


def split_arguments(args: list[str], folder: Path) -> tuple[list[str], bool]:
    """Those that could change an outcome, and whether any may leave tests out."""
    weighty: list[str] = []
    is_filtered, after_unknown, previous, words = False, False, "", iter(args)
    for word in words:
        word = re.sub("^-[qvxsl]+(?=[km])", "-", word)
        if word in _FILTERS_WITH_VALUE | _HARMLESS_WITH_VALUE:
            next(words, None)
        is_path = not word.startswith("-") and os.path.exists(folder / word.partition("::")[0])
        is_filter = word in _FILTERS_WITH_VALUE or bool(_FILTERS.fullmatch(word))
        is_filtered |= is_filter or (is_path and previous not in _WITH_PATH)
        # After an option that we do not know, a path may be its value.
        is_known = is_filter or word in _HARMLESS_WITH_VALUE or _HARMLESS.fullmatch(word)
        if not is_known and (after_unknown or not is_path):
            weighty.append(word)
        after_unknown = not is_known and word.startswith("-") and "=" not in word
        previous = word
    return weighty, is_filtered


def arguments_for(layer: Layer, request: Request) -> list[str]:
    """The layer's own, then those that were typed."""
    # pytest's arguments must not reach a command, nor a check.
    passed = request.args if layer.runs_pytest or not request.meta else []
    words = [*(layer.keys.command or []), *layer.keys.args]
    if passed and words[:2] in (["npm", "test"], ["npm", "run"]) and "--" not in [*words, *passed]:
        passed = ["--", *passed]  # npm would keep the script's options for itself.
    return [*layer.keys.args, *passed]


def layer_of_a_path(project: Project, running: Layer, args: list[str]) -> str | None:
    """The other layer, if any, with the closest claim on a path among ``args``."""
    given = [Path(os.path.normpath(running.folder / word.partition("::")[0])) for word in args]
    claims = [
        (len((layer.folder / path).parts), layer.name)
        for layer in project.layers.values()
        for path in layer.keys.paths
        if layer.runs_pytest
        and any(each.is_relative_to(layer.folder / path) and os.path.exists(each) for each in given)
    ]
    owner = max(claims, default=(0, running.name))[1]
    return None if owner == running.name else owner
