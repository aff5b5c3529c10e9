"""One test's cassette."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path

from nox_layers.fakes.cassettes import storage
from nox_layers.fakes.cassettes.matching import Index, describe, origin
from nox_layers.fakes.cassettes.messages import CassetteError, Exchange, Request, Response
from nox_layers.fakes.cassettes.scrubbing import Scrubber
from nox_layers.plugin.isolation.credentials import PLACEHOLDER


@dataclass
class Cassette:
    path: Path
    recording: bool = False
    scrubber: Scrubber = field(default_factory=Scrubber, repr=False)
    #: Fields of the query or the body whose values play no part in matching.
    ignore: Collection[str] = ()
    match_body: bool = True
    #: The last answer to a request may be replayed any number of times.
    repeat: bool = False
    #: Whether a URL's server is part of the test itself, and so is really called.
    is_live: Callable[[str], bool] = field(default=lambda url: False, repr=False)
    #: Called with each URL that is about to be recorded.
    on_record: Callable[[str], object] = field(default=lambda url: None, repr=False)

    def __post_init__(self) -> None:
        #: Every request that the cassette answered or recorded, without its secrets.
        self.requests: list[Request] = []
        #: What went wrong. The test fails for these, even if its code caught them.
        self.problems: list[str] = []
        self._lock = threading.RLock()
        self._recorded: list[Exchange] = []
        self._index: Index | None = None
        self._origins: set[str] = set()
        self._methods: dict[str, str] = {}

    def load(self) -> Index:
        with self._lock:
            if self._index is None:
                try:
                    stored = storage.load(self.path) if self.path.exists() else []
                except CassetteError as error:
                    raise self._problem(str(error)) from None
                self._index = Index(self.repeat)
                for request, response in () if self.recording else stored:
                    self._index.add(self._describe(self.scrubber.by_name(request)), response)
                    self._origins.add(origin(request.uri))
                    if not request.body:
                        self._methods.setdefault(request.uri, request.method)
            return self._index

    def handles(self, url: str) -> bool:
        self.load()
        return origin(url) in self._origins or not self.is_live(url)

    def method_for(self, url: str) -> str | None:
        return self._methods.get(url)

    def play(self, request: Request) -> Response:
        with self._lock:
            self.requests.append(request := self.scrubber.by_name(request))
            index, description = self.load(), self._describe(request)
            if response := index.take(description):
                return response
            first_line = description.partition("\n")[0]
            why = index.explain_miss(description) if self.path.exists() else "The file does not exist."
            text = f"{first_line} is not in the cassette {self.path}\n{why}\n"
            raise self._problem(self.scrubber.by_value(text) + "To record it, add --record after `--`.")

    def record(self, request: Request, response: Response) -> None:
        with self._lock:
            self.requests.append(self.scrubber.by_name(request))
            self._recorded.append((request, response))

    def save(self, *, shared: bool = False) -> bool:
        """Replace the file, if anything was recorded. A ``shared`` one keeps other tests' exchanges."""
        if not self._recorded:
            return False
        kept: list[Exchange] = []
        if shared and self.path.exists():
            fresh = {self._describe(request) for request, _ in self.scrubber.clean(self._recorded)}
            stored = storage.load(self.path)
            kept = [each for each in stored if self._describe(self.scrubber.by_name(each[0])) not in fresh]
        storage.save(self.path, kept + self._recorded, self.scrubber)
        return True

    def _describe(self, request: Request) -> str:
        return describe(request, self._is_ignored, self.match_body)

    def _is_ignored(self, name: str, value: object) -> bool:
        # vcrpy's filters remove a secret field, where ours keep it with a placeholder.
        return name in self.ignore or (value == PLACEHOLDER and self.scrubber.is_secret(name))

    def _problem(self, text: str) -> CassetteError:
        self.problems.append(text)
        return CassetteError(text)
