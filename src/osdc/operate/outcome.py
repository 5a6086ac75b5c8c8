"""What a command did to each object. One failure never keeps it from trying the others."""

from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeVar

from osdc.model import progress
from osdc.model.errors import OsdcError

State = Literal["changed", "unchanged", "waiting", "failed"]
STATES: tuple[State, ...] = ("changed", "unchanged", "waiting", "failed")
Done = tuple[State, str]

_PARALLEL_WRITES = 10
_WORTH_A_PROGRESS_BAR = 50

T = TypeVar("T")


class Result(NamedTuple):
    kind: str
    name: str
    state: State
    detail: str

    def __str__(self) -> str:
        return f"{self.kind} {self.name}: {self.detail}"


@dataclass
class Outcome:
    results: list[Result] = field(default_factory=list)

    @property
    def failures(self) -> list[Result]:
        return [result for result in self.results if result.state == "failed"]

    def add(self, kind: str, name: str, state: State, detail: str) -> None:
        self.results.append(Result(kind, name, state, detail))

    def attempt(self, kind: str, name: str, work: Callable[[], Done]) -> None:
        self.results.append(_attempt(kind, name, work))

    def include(self, kind: str, work: Callable[[], "Outcome"]) -> None:
        """Do a whole step. If it cannot even list its objects, the next step still runs."""
        try:
            self.results += work().results
        except OsdcError as error:
            self.add(kind, "*", "failed", str(error))

    def each(self, kind: str, items: Iterable[tuple[str, T]], work: Callable[[T], Done]) -> None:
        """Work on named items in parallel."""
        named = list(items)
        pool = ThreadPoolExecutor(_PARALLEL_WRITES)
        try:
            results = pool.map(lambda pair: _attempt(kind, pair[0], lambda: work(pair[1])), named)
            if len(named) < _WORTH_A_PROGRESS_BAR:
                self.results.extend(results)
                return
            with progress.counting(f"{kind}s", len(named)) as advance:
                for result in results:
                    self.results.append(result)
                    advance()
        finally:
            # After Ctrl-C, the writes that have not begun must not happen.
            pool.shutdown(cancel_futures=True)

    def counts(self) -> dict[State, int]:
        counted = Counter(result.state for result in self.results)
        return {state: counted[state] for state in STATES}

    def summary(self) -> str:
        shown = (f"{n} {state}" for state, n in self.counts().items() if n or state != "waiting")
        return ", ".join(shown)

    def raise_if_failed(self) -> None:
        if self.failures:
            raise OsdcError("\n  ".join([self.summary(), *map(str, self.failures)]))


def _attempt(kind: str, name: str, work: Callable[[], Done]) -> Result:
    try:
        return Result(kind, name, *work())
    except OsdcError as error:
        return Result(kind, name, "failed", str(error))
