"""The nox sessions: the only code that imports nox."""
