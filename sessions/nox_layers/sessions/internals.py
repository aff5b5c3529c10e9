"""Every use of nox's private API. tests/unit/test_nox_internals.py fails when nox moves any of it."""

from collections.abc import Callable, Iterator
from typing import Any

import nox
import nox._decorators
import nox.manifest
import nox.sessions
import nox.tasks
import nox.virtualenv

#: A backend that makes nothing, as gates come before virtualenvs. Under "none", nox would ignore ``python``.
_BACKEND = "nox-layers"

Functions = dict[str, Any]
#: nox's parsed options.
Options = Any


def define(
    function: Callable[..., None],
    name: str,
    *,
    python: str | list[str] | None,
    tags: list[str],
    default: bool,
) -> Any:
    """What ``nox.session`` makes, without claiming the name in nox's registry."""
    return nox._decorators.Func(
        function, python, name=name, venv_backend=_BACKEND, tags=tags, default=default, allow_parallel=True
    )


def add_sessions(ours: Callable[[Functions, Options], Functions]) -> None:
    """Call ``ours`` once the whole noxfile has run, so that the user's sessions win wherever they stand."""

    def manifest(theirs: Functions, options: Options, docstring: str | None = None) -> nox.manifest.Manifest:
        # nox.main() may go on to another noxfile.
        setattr(nox.tasks, "Manifest", nox.manifest.Manifest)  # noqa: B010
        return nox.manifest.Manifest(ours(theirs, options) | theirs, options, docstring)

    def get_virtualenv(*backends: str, **options: Any) -> nox.virtualenv.ProcessEnv:
        # nox's own would first run uv, to learn which backends it has.
        if backends == (_BACKEND,):
            return nox.virtualenv.PassthroughEnv()
        return nox.virtualenv.get_virtualenv(*backends, **options)

    setattr(nox.sessions, "get_virtualenv", get_virtualenv)  # noqa: B010
    setattr(nox.tasks, "Manifest", manifest)  # noqa: B010


def around_parallel_run(wrapper: Callable[[list[str], Callable[[], list[str]]], str | None]) -> None:
    """Under ``nox -j``, call ``wrapper(selected names, run)`` in the parent.

    ``run`` returns the names of the sessions that failed, and ``wrapper`` may return a reason to fail.
    """
    import nox._parallel

    original = nox._parallel.run_manifest_parallel

    def run(manifest: nox.manifest.Manifest, options: Options, jobs: int) -> list[nox.sessions.Result]:
        results: list[nox.sessions.Result] = []
        names = [runner.name for runner, selected in manifest.list_all_sessions() if selected]

        def run_sessions() -> list[str]:
            results.extend(original(manifest, options, jobs))
            return [result.session.name for result in results if not result]

        reason = wrapper(names, run_sessions)
        if reason and results and all(results):
            results[-1] = nox.sessions.Result(results[-1].session, nox.sessions.Status.ABORTED, reason)
        return results

    setattr(nox._parallel, "run_manifest_parallel", run)  # noqa: B010


def selected_names(session: nox.Session) -> list[str]:
    manifest = session._runner.manifest
    return [runner.name for runner in (*manifest._consumed, *manifest._queue)]


def names_to_come(session: nox.Session) -> list[str]:
    return [runner.name for runner in session._runner.manifest._queue]


def all_names(session: nox.Session) -> list[str]:
    runners = session._runner.manifest._all_sessions
    return list(dict.fromkeys(name for runner in runners for name in (runner.name, *runner.signatures)))


def is_called(session: nox.Session, names: list[str]) -> bool:
    return any(nox.manifest._normalized_session_match(name, session._runner) for name in names)


def run_users_session(session: nox.Session, name: str) -> Iterator[tuple[str, str, str | None]]:
    """Run it with no arguments. Yields each instance's name, its status in lower case, and the reason."""
    for runner in session._runner.manifest._all_sessions:
        if runner.name == name:
            runner.posargs = []
            result = _result(runner)
            yield runner.friendly_name, result.status.name.lower(), result.reason


def _result(runner: nox.sessions.SessionRunner) -> nox.sessions.Result:
    for needed in runner.get_direct_dependencies():
        _result(needed)
    return runner.result if runner.result is not None else runner.execute()
