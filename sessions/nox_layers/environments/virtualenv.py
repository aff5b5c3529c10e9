"""A layer's virtualenv."""

from pathlib import Path


class Virtualenv:
    #: The layer's interpreter.
    python: str

    def fingerprint(self) -> str | None:
        """Changes with the interpreter and the installed packages. ``None`` if an install is due."""
        raise NotImplementedError

    def has(self, distribution: str) -> bool:
        """Whether a distribution is installed."""
        raise NotImplementedError

    def side_folder(self, packages: list[str]) -> Path:
        """A cached folder with ``packages``, at versions that suit this virtualenv, and not on its path."""
        raise NotImplementedError
