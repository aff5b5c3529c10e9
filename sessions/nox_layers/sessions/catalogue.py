"""The sessions that are not layers, in the order of ``nox -l``."""

META = {
    "fast": "The test layers that need no service.",
    "check": "fmt, typecheck, fast and lint: the gate before a commit.",
    "full": "Every layer whose gate is open, manual ones aside.",
    "release": "Every layer, strictly, against the built wheel, with the coverage floor.",
    "platform": "The layers made for this operating system.",
}

#: Each is a module of this package with ``run(call: Call) -> None``.
TOOLS = {
    "changed": "Run only the tests that a change can break.",
    "group": "Run the tests of the named groups.",
    "groups": "List, check, graph or link the groups.",
    "coverage": "Measure coverage across layers.",
    "report": "Render the last run, or merge CI jobs.",
    "matrix": "Print the CI matrix as JSON.",
    "doctor": "Show every gate's state and remedy.",
    "bootstrap": "Install what the layers need.",
}
#: The tools that run layers, and so share in the verdict.
RUNNING_TOOLS = ("changed", "group", "coverage")

CHECKS = {
    "fmt": "Formats the code; in a meta-session, only checks it",
    "lint": "Runs the project's linters",
    "typecheck": "Runs the project's type checker",
    "docs": "Checks the links and commands in the Markdown files",
    "actions": "Checks the GitHub workflows",
}
