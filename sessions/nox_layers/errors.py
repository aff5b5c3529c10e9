"""Problems that the user can fix. They are shown as one message, with no traceback."""

from collections.abc import Iterable


class UserError(Exception):
    """Its text names the cause and the remedy."""


def nearest(word: str, valid: Iterable[str]) -> str:
    """A sentence that offers the closest valid spelling, or else every one."""
    import difflib

    choices = sorted(valid)
    by_lower_case = {choice.lower(): choice for choice in choices}
    if close := difflib.get_close_matches(word.lower(), by_lower_case, n=1):
        return f"Did you mean {by_lower_case[close[0]]!r}?"
    return f"Choose from: {', '.join(choices)}." if choices else "There are none to choose from."
