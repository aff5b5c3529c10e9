"""Coverage, in the layer's own Python: only it can parse the project's syntax and load its plugins."""

from __future__ import annotations

import sys

#: JSON with ``base`` (where the project's settings are), ``config``, ``source``, ``branch``,
#: ``side`` (a folder with the coverage package), ``installed`` (the project's packages, if it is
#: installed from a wheel) and ``data`` (the folder to save in).
OPTIONS_VARIABLE = "NOX_LAYERS_COVERAGE"
#: The start of each data file's name. It is no dot, as CI systems leave hidden files out of uploads.
DATA = "data"
#: A process has a file of this name and its id until it has saved. The file holds its command.
UNSAVED = "unsaved-"


def import_coverage(side_folder: str | None) -> None:
    """The side folder stays off the path, so that tests see the packages that they always do."""
    extra = [side_folder] if side_folder else []
    sys.path += extra
    try:
        import coverage  # noqa: F401
    finally:
        del sys.path[len(sys.path) - len(extra) :]
