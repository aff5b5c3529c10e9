"""Runs a layer's start-up modules in any Python that a test starts, then the sitecustomize that we hide."""

import os
import sys


def _start() -> None:
    here = os.path.dirname(__file__)
    sys.path[:] = [path for path in sys.path if path != here]
    # The layer's own Python is new enough, but a test may start any other.
    if tuple(sys.version_info) >= (3, 10) and os.environ.get("NOX_LAYERS_STARTUP"):
        if "nox_layers" not in sys.modules:
            # Only for a moment: the folder also holds nox's own dependencies.
            sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.dirname(here))))
            __import__("nox_layers")
            del sys.path[0]
        __import__("nox_layers.plugin.startup")
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError:
        sys.modules[__name__] = this


_start()
