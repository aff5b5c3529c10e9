"""Fails, with a name, when nox moves something that sessions/internals.py leans on."""

import inspect

import nox._decorators
import nox._options
import nox._parallel
import nox.manifest
import nox.sessions
import nox.tasks


def parameters(function):
    return list(inspect.signature(function).parameters)


def test_what_we_replace_is_still_looked_up_by_name():
    assert "Manifest(functions, global_config, module_docstring)" in inspect.getsource(
        nox.tasks.discover_manifest
    )
    assert "from nox._parallel import run_manifest_parallel" in inspect.getsource(nox.tasks.run_manifest)
    assert parameters(nox._parallel.run_manifest_parallel) == ["manifest", "global_config", "jobs"]
    assert "self.venv = get_virtualenv(" in inspect.getsource(nox.sessions)


def test_what_we_read_is_still_there():
    function = nox._decorators.Func(
        lambda session: None, name="one", venv_backend="none", allow_parallel=True
    )
    options = nox._options.options.namespace(posargs=[])
    manifest = nox.manifest.Manifest({"one": function}, options)
    [runner] = manifest._all_sessions
    assert (manifest._queue, manifest._consumed, runner.result) == ([runner], [], None)
    assert nox.manifest._normalized_session_match("one", runner)
