"""Records what each test uses, for ``changed``.

``calls`` and ``probes`` watch one process and tell a sink: a ``Collector`` where pytest runs, and a ``Log``
in any other Python process, which the collector that started it reads.
"""

#: Raise it when the form or the meaning of an outline or a trace changes. It outdates every store.
FORMAT_VERSION = 1
#: The project's root.
ROOT_VARIABLE = "NOX_LAYERS_TRACE_ROOT"
#: The file that child processes append to.
LOG_VARIABLE = "NOX_LAYERS_TRACE_LOG"


def start() -> None:
    """The start-up hook of every Python process in a traced layer."""
    from nox_layers.plugin.tracing import watching

    watching.start()
