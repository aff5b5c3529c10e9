"""Test layers for any Python project, as nox sessions.

PYTEST_DONT_REWRITE: a layer imports us before pytest, which would otherwise warn.
"""

# Every Python process of a layer imports this file, so it imports nothing.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from nox_layers.kinds import Kind

__all__ = ["register"]


def register(*kinds: "Kind") -> None:
    """Add the project's layers, meta-sessions and tools to nox, with any kinds of your own."""
    from nox_layers.sessions.registration import register_sessions

    register_sessions(kinds)
