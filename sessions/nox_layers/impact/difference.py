"""How the working files differ from a git revision, for ``--base``."""

import functools
from pathlib import Path

from nox_layers.impact import git, test_repository
from nox_layers.impact.groups import DEPENDENCIES
from nox_layers.impact.present import CODE, describe
from nox_layers.impact.store import Fact, Store
from nox_layers.plugin.tracing.places import BY_PRODUCTS


class Difference:
    """Raises ``UnknownRevision``. Any other trouble is in ``error``, and then anything may differ."""

    def __init__(self, root: Path, revision: str, *, from_fork_point: bool = False) -> None:
        self.root, self.revision = root, revision
        self.error: str | None = None
        self.paths: set[str] = set()
        self._commit, self._tests_commit = "", None
        settle = git.fork_point if from_fork_point else git.resolve
        try:
            self._commit = settle(root, revision)
            paths = git.changed_paths(root, self._commit)
            if test_repository.exists(root):
                tests = root / test_repository.FOLDER
                if commit := test_repository.matching_revision(root, revision):
                    self._tests_commit = settle(tests, commit)
                    inner = git.changed_paths(tests, self._tests_commit)
                else:
                    inner = git.names(tests, "ls-files", "--cached", "--others", "--exclude-standard", "-z")
                paths = [path for path in paths if path.rstrip("/") != test_repository.FOLDER]
                paths += [f"{test_repository.FOLDER}/{path}" for path in inner]
            self.paths = {path.rstrip("/") for path in paths if BY_PRODUCTS.isdisjoint(path.split("/"))}
        except git.GitError as error:
            self.error = str(error)
        self._old_code = functools.cache(self._read_old_code)

    def outside(self) -> list[str]:
        """What differs in the rest of the repository, when the project is one of its folders."""
        try:
            prefix = git.text(self.root, "rev-parse", "--show-prefix")
            top = self.root.joinpath(*[".."] * prefix.count("/"))
            paths = git.changed_paths(top, self._commit) if prefix else []
        except git.GitError:
            return []
        return ["../" * prefix.count("/") + path for path in paths if not path.startswith(prefix)]

    def _read_old_code(self, path: str) -> dict[tuple[str, str], str]:
        from nox_layers.plugin.tracing import outline

        folder, _, inner = path.partition("/")
        if self._tests_commit and folder == test_repository.FOLDER:
            source = git.content(self.root / folder, self._tests_commit, inner)
        else:
            source = git.content(self.root, self._commit, path)
        try:
            return {("effects", ""): ""} if source is None else outline.parse(source, path).digests()
        except SyntaxError:
            return {}

    def differing(self, store: Store) -> dict[int, str]:
        """The facts that did not hold at the revision, each with the reason."""
        everything = self.error or next(
            (
                f"{path} differs from {self.revision}"
                for path in sorted(self.paths)
                if DEPENDENCIES.search(path)
            ),
            None,
        )
        # A submodule or a nested repository shows as one path.
        folders = {parent.as_posix() for path in self.paths for parent in Path(path).parents}
        stems = {path.partition(".")[0] for path in self.paths} | folders
        nested = tuple(f"{path}/" for path in self.paths if (self.root / path).is_dir())

        def differs(fact: Fact) -> bool:
            kind, path, name, digest = fact
            if nested and path.startswith(nested):
                return True
            if kind in CODE:
                return path in self.paths and self._old_code(path).get((kind, name)) != digest
            if kind == "stat" and path.endswith(".py"):
                return path in self.paths and (not digest or ("module", "") not in self._old_code(path))
            if kind == "lookup":
                return not digest and path.removeprefix("./") in stems
            return (
                path in self.paths
                if kind in ("file", "stat")
                else kind in ("folder", "tree") and path in folders
            )

        found = {}
        for number, fact in enumerate(store.facts):
            if fact and everything and fact[0] == "shared":
                found[number] = everything
            elif fact and not everything and differs(fact):
                found[number] = describe(fact, f"differs from {self.revision}")
        return found
