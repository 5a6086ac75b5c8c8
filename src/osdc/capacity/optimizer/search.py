"""The search: weights and sizes first, then consolidation delays.

Fleets share no nodes, so one simulation tries a new candidate in every fleet at once, and each
fleet's bill and waits judge its own.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

from osdc.capacity import packing
from osdc.capacity.load.kinds import Load
from osdc.capacity.optimizer.ladders import Ladder, Order
from osdc.capacity.setup import PricedOffering, Setup
from osdc.capacity.simulation import results
from osdc.capacity.simulation.meter import Outcome
from osdc.model import names
from osdc.model.kube import times
from osdc.model.kube.scheduling import PodShape

_MOST_PROMOTED = 3
_DEAREST_PEAK = 1.1
FLEET_WAIT_SLACK = 0.05
"""How much one fleet's p95 wait may rise, if that of the whole cluster does not."""
DELAYS = ("30s", "2m", "5m", "15m")
ORDERS_PER_FLEET = 6
RUNNER_POD_ORDERS = 2
TRIALS = 1 + ORDERS_PER_FLEET + RUNNER_POD_ORDERS + 1 + len(DELAYS)
"""The most configurations that a search simulates."""

_LATE_MARGIN = 0.95
_LEAST_GAIN = 0.01

Area = TypeVar("Area", bound=Hashable)
Value = TypeVar("Value")


class Choice(NamedTuple):
    orders: Mapping[Ladder, Order] = {}
    delays: Mapping[str, str] = {}


class Trial(NamedTuple):
    outcomes: Sequence[Outcome]
    peak: packing.Peak


class Score(NamedTuple):
    """How some fleets fared."""

    cost: float
    """Their share of what the cluster costs today, by the objective."""
    late: int
    """Jobs that waited longer than today's p95 and its slack."""
    acceptable: bool


class Candidate(NamedTuple):
    peak_cost: float
    crowding: float
    """How many pods share a pod's node, on average. A crowded node is slow to empty."""
    order: Order


def shortlist(
    ladder: Ladder, offerings: Mapping[str, PricedOffering], pods: Counter[PodShape], most: int
) -> list[Order]:
    """Return the orders worth a simulation, for the fleet's `pods` at their peak.

    Large nodes are cheaper when full, and small ones easier to fill, so the list has the
    cheapest order at each degree of crowding before any other.
    """
    holds = {name: {pod: m.holds(pod) for pod in pods} for name, m in offerings.items()}
    placed = {pod for pod in pods if any(holds[name][pod] for name in ladder.order)}
    if not placed:
        return []

    def leads(left: set[PodShape], depth: int) -> Iterator[Order]:
        """Yield runs of types in which each is the first to hold some pod."""
        yield ()
        for name in ladder.widest if depth else ():
            if (rest := {pod for pod in left if not holds[name][pod]}) != left:
                yield from ((name, *others) for others in leads(rest, depth - 1))

    by_use: dict[Order, Candidate] = {}
    for lead in sorted(leads(placed, _MOST_PROMOTED), key=len):
        order = ladder.led_by(lead)
        hosts = {pod: [n for n in order if holds[n][pod]] for pod in pods if pod in placed}
        use = tuple(names[0] for names in hosts.values())
        if use not in by_use:
            demands = [
                packing.Demand(pod.requests, pods[pod], [offerings[name] for name in names])
                for pod, names in hosts.items()
            ]
            cost = sum(m.usd_per_hour * n for m, n in packing.launches(demands, {}).items())
            crowding = sum(pods[pod] * holds[names[0]][pod] for pod, names in hosts.items())
            by_use[use] = Candidate(round(cost, 6), crowding / pods.total(), order)
    current, *others = by_use.values()
    affordable = sorted(c for c in others if c.peak_cost <= current.peak_cost * _DEAREST_PEAK)

    def betters(candidate: Candidate) -> int:
        cost, crowding, _ = candidate
        return sum(c.peak_cost <= cost and c.crowding <= crowding for c in (current, *affordable))

    return [candidate.order for candidate in sorted(affordable, key=betters)[:most]]


@dataclass
class Search:
    current: Setup
    widened: Setup
    """With a pool for every size that a fleet could gain."""
    ladders: Sequence[Ladder]
    delay_keys: Mapping[str, str]
    """Per pool of `widened`, the setting that gives its delay, if that is ours to change."""
    load: Load
    peak_weight: float
    wait_slack: float
    simulate: Callable[[Sequence[Setup]], list[list[Outcome]]]
    """Runs setups on the search's seeds. Short of time, it returns only the first few."""

    def __post_init__(self) -> None:
        self._peaks = self.load.peaks()
        self._offerings: dict[str, dict[str, PricedOffering]] = defaultdict(dict)
        for offering in self.widened.offerings:
            if names.RUNNER_CLASS not in offering.node.labels:
                self._offerings[offering.fleet][offering.instance.name] = offering

    def run(self) -> list[Choice]:
        """Return what to propose, the best first."""
        self._today = today = self._try([Choice()])[0]
        self._p95 = results.percentile(results.Results("", (), today.outcomes).waits, 95)
        shortlists = self._shortlists()
        pod_ladders = [ladder for ladder in shortlists if ladder.fleet == names.RUNNER_POD_FLEET]
        pod_orders = {ladder: shortlists.pop(ladder)[:RUNNER_POD_ORDERS] for ladder in pod_ladders}

        orders = self._best(shortlists, lambda ladder: {ladder.fleet}, Choice, today)
        # Every job waits for a runner pod, so that fleet is tried with the others unchanged.
        orders |= self._best(pod_orders, lambda ladder: {ladder.fleet}, Choice, today)
        reordered = Choice(orders)
        if not (starts := self._try([reordered])):
            return [reordered]
        fleets_of = self._fleets_by_delay_key(starts[0])
        delays = self._best(
            dict.fromkeys(fleets_of, DELAYS),
            fleets_of.__getitem__,
            lambda tried: Choice(orders, tried),
            starts[0],
        )
        return [Choice(orders, delays), reordered] if delays else [reordered]

    def _shortlists(self) -> dict[Ladder, list[Order]]:
        pods: Counter[PodShape] = Counter()
        for runner in self.current.runners:
            for pod in reversed(runner.needs.pods):
                pods[pod.shape] += self._today.peak.jobs.get(runner.name, 0)
        lists = {}
        for ladder in self.ladders:
            offerings = self._offerings[ladder.fleet]
            own = {
                p: n for p, n in pods.items() if n and any(m.holds(p) for m in offerings.values())
            }
            lists[ladder] = shortlist(ladder, offerings, Counter(own), ORDERS_PER_FLEET)
        return lists

    def _fleets_by_delay_key(self, trial: Trial) -> dict[str, set[str]]:
        """Put each fleet under the setting of the pool that costs most at its peak."""
        dearest_last = sorted(trial.peak.nodes.items(), key=lambda n: n[0].usd_per_hour * n[1])
        keys = {m.fleet: self.delay_keys.get(m.pool.name) for m, _ in dearest_last}
        return {key: {f for f in keys if keys[f] == key} for key in keys.values() if key}

    def _setup(self, choice: Choice) -> Setup:
        offerings = list(self.widened.offerings)
        for ladder in self.ladders:
            own = self._offerings[ladder.fleet]
            offerings = [offering for offering in offerings if offering not in own.values()]
            offerings += [own[name] for name in choice.orders.get(ladder, ladder.order)]
        setup = replace(self.widened, offerings=tuple(offerings))
        for key, delay in choice.delays.items():
            pools = {pool for pool, its_key in self.delay_keys.items() if its_key == key}
            setup = setup.with_pools(pools, consolidate_after=times.parse_duration(delay))
        return setup

    def _try(self, choices: Sequence[Choice]) -> list[Trial]:
        setups = [self._setup(choice) for choice in choices]
        return [
            Trial(outcomes, packing.at_peak(setup, self._peaks))
            for setup, outcomes in zip(setups, self.simulate(setups), strict=False)
        ]

    def _best(
        self,
        options: Mapping[Area, Sequence[Value]],
        fleets_of: Callable[[Area], Collection[str]],
        choice_of: Callable[[dict[Area, Value]], Choice],
        start: Trial,
    ) -> dict[Area, Value]:
        """Try each area's options, and return those that beat `start`."""
        rounds = [
            {area: values[index] for area, values in options.items() if index < len(values)}
            for index in range(max(map(len, options.values()), default=0))
        ]
        scores: dict[Area, list[tuple[Score, Value | None]]] = {
            area: [(self._score(start, fleets_of(area), self.wait_slack), None)] for area in options
        }
        for tried, trial in zip(rounds, self._try(list(map(choice_of, rounds))), strict=False):
            for area, value in tried.items():
                score = self._score(trial, fleets_of(area), self.wait_slack)
                if score.acceptable:
                    # A change must be worth its review, and more than the noise between seeds.
                    scores[area].append(
                        (score._replace(cost=score.cost * (1 + _LEAST_GAIN)), value)
                    )
        allowed = sum(self._score(self._today, fleets_of(area), 0).late for area in options)
        return _cheapest(scores, allowed * _LATE_MARGIN)

    def _score(self, trial: Trial, fleets: Collection[str], slack: float) -> Score:
        today = self._today
        day = _bill(trial, fleets) / (_bill(today) or 1)
        at_peak = sum(m.usd_per_hour * n for m, n in trial.peak.nodes.items() if m.fleet in fleets)
        cost = day + self.peak_weight * at_peak / (today.peak.usd_per_hour or 1)
        late, acceptable = 0, True
        everyone = {runner.fleet for runner in self.current.runners}
        for fleet in everyone if set(fleets) == {names.RUNNER_POD_FLEET} else fleets:
            (waits, failed), (waits_today, failed_today) = _jobs(trial, fleet), _jobs(today, fleet)
            late += sum(
                jobs for seconds, jobs in waits.items() if seconds > self._p95 * (1 + slack)
            )
            limit = results.percentile(waits_today, 95) * (1 + slack + FLEET_WAIT_SLACK)
            acceptable &= failed <= failed_today and results.percentile(waits, 95) <= limit
        return Score(cost, late, acceptable)


def _bill(trial: Trial, fleets: Collection[str] | None = None) -> float:
    return sum(
        tally.cost
        for outcome in trial.outcomes
        for name, tally in outcome.fleets.items()
        if fleets is None or name in fleets
    )


def _jobs(trial: Trial, fleet: str) -> tuple[Counter[int], int]:
    """Return the waits of a fleet's jobs, and how many failed."""
    tallies = [t for o in trial.outcomes for t in o.runners.values() if t.fleet == fleet]
    return results.pooled_waits(tallies), sum(t.timed_out + t.never_taken for t in tallies)


def _cheapest(
    scores: Mapping[Area, Sequence[tuple[Score, Value | None]]], late_allowed: float
) -> dict[Area, Value]:
    """Put a rising price on a late job until few enough are, or no more than at the start."""
    at_start = sum(options[0][0].late for options in scores.values())
    within_start: dict[Area, Value] | None = None
    for price in (0, *(1e-9 * 1.5**step for step in range(50))):
        picks = {
            area: min(options, key=lambda option: option[0].cost + price * option[0].late)
            for area, options in scores.items()
        }
        chosen = {area: value for area, (_, value) in picks.items() if value is not None}
        late = sum(score.late for score, _ in picks.values())
        if late <= late_allowed:
            return chosen
        if within_start is None and late <= at_start:
            within_start = chosen
    return within_start or {}
