"""The search for the best optimum of a mixture or an ergodic HMM, on one sample.

Each independent start is improved by exchanges, which move a component of little use to where
the model fits badly. Starts are made until the best optimum is clear, or enough of them agree.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from .._core.blas import serial_blas
from ..data import Dataset
from ..em.loop import Run
from ..emissions.clustering import standardize
from ..emissions.members import views
from ..inference.model import LatentModel
from .climbing import BRIEF, FAILED, HOPE, Climber, merit
from .divisions import OF_FRAMES, OF_ROWS
from .effort import BUDGET, pricing_work
from .moves import best_splits, exchanges, independent, moved
from .plan import Found
from .prices import Pricer, Removal, Split

# These were chosen on the first hundred problems of benchmarks/truth.py.
MOST_STARTS, MOST_AGREEING = 16, 4
MOST_FAILURES = 3  # of long shots with one removal, and twice as many with several
MOVE_SHARE = 6  # a long shot at first splits one component in so many
SPARE = 3  # nats for each of its parameters, up to which a component may gain on noise

Heat = Sequence[LatentModel]  # starts that race, and count as one


def _can_move(run: Run) -> bool:
    """Return False if the components have so few rows that moves would only trade collapses."""
    K, model = run.model.n_components, run.model
    is_starved = (len(run.data) / K) ** 2 < 2 * model.n_parameters / K  # fewer rows than columns
    return K > 1 and not (is_starved and model.collapse_penalty(run.statistics) > len(run.data))


class Search(Climber):
    """Improves models on one sample.

    Parameters
    ----------
    data : Dataset
        The sample: sequences for an HMM, and rows for a mixture.
    excess : ndarray of shape (n_items,)
        How much of each item's weight stands for others that are not in the sample.
    rng : Generator
    budget : float

    Attributes
    ----------
    dividers : tuple of callable
        The ways in which to look for splits.
    least_loss : float
        What the least useful component is worth, in the model that was priced last.
    """

    def __init__(
        self, data: Dataset, excess: np.ndarray, rng: np.random.Generator, budget: float = BUDGET
    ) -> None:
        super().__init__(data, float(excess @ data.item_weights / data.item_weights.sum()), budget)
        self.excess, self.rng, self.least_loss = excess, rng, np.inf
        self.dividers = OF_ROWS if data.lengths is None else OF_FRAMES
        self._view: np.ndarray | None = None
        self._known: list[tuple[float, Run]] = []  # optima, and where exchanges lead from them
        self._clear: set[Run] = set()  # in which every component is worth far more than any split

    @classmethod
    def on_sample(
        cls, sample: Dataset, data: Dataset, budget: float, rng: np.random.Generator
    ) -> "Search":
        """Return the search on a sample in which all items had the same chance."""
        left_out = 1 - min(1.0, sample.total_weight * data.nat / data.total_weight)
        return cls(sample.replace(labels=None), left_out * sample.item_weights, rng, budget)

    # Independent starts.

    def best(self, heats: Iterable[Heat | int], first: Run | None = None) -> Found:
        """Return the best optimum, of these starts and of any run that is under way.

        A start that repeats an earlier one is given as its index.
        """
        ends: list[Run | None] = []
        best, failure, is_sure = None, None, False
        for heat in itertools.islice(itertools.chain([first] if first else [], heats), MOST_STARTS):
            before = self.work_left
            try:
                end = ends[heat + bool(first)] if isinstance(heat, int) else self._end(heat, best)
            except FAILED as error:
                end, failure = None, error
            ends.append(end)
            if end and (best is None or merit(end) > merit(best)):
                best = end
            if best is None:
                continue
            # Slow EM is a sign of overlap, and so of other optima that no move reaches.
            is_spent, is_fast = 2 * self.work_left < before, len(best.history) <= BRIEF[-1]
            is_clear = best in self._clear and (is_fast or is_spent)
            # The more optima there are, the less it proves that a few starts agree.
            is_sure = is_clear or ends.count(best) >= min(2 + len(set(ends)), MOST_AGREEING)
            if is_sure or is_spent or not _can_move(best):
                break
        if best is None:
            raise failure or ValueError("There is no start to choose from.")
        return Found(best.model, len(ends), ends.count(best), is_sure)

    def _end(self, heat: Heat | Run, best: Run | None) -> Run:
        """Return the optimum that a start leads to: if it is a known one, the same object."""
        run = heat if isinstance(heat, Run) else self.winner(heat, BRIEF[:2] if best else BRIEF)
        run = self.climb(run, best) if best else run
        if end := self._recognised(run):
            return end
        reached = merit(run)
        # Pricing is dear, so a start must be no further behind than exchanges have made up before.
        most_gained = max([merit(end) - value for value, end in self._known], default=0)
        is_hopeless = best and reached + 2 * most_gained < merit(best) - self.margin(run.model)
        improved = run if is_hopeless else self.improved(run, best)
        end = self._recognised(improved) or improved
        self._known += [(reached, end), (merit(end), end)]
        return end

    def _recognised(self, run: Run) -> Run | None:
        reached, margin = merit(run), self.margin(run.model)
        return next((end for value, end in self._known if abs(value - reached) < margin), None)

    # Exchanges.

    def _pricer(self, run: Run) -> Pricer:
        if self._view is None:
            self._view = standardize(views(run.model.emission, self.data.values())[0])
        self.work_left -= pricing_work(run.model, self.data)
        return Pricer(run, self._view, self.excess, self.rng)

    @serial_blas  # whose workers would spin, and take the cores of the next pass
    def improved(self, run: Run, rival: Run | None = None) -> Run:
        """Make exchanges while they pay. Only a run that leads its rival gets to try long shots."""
        best, record, n_in_vain = run, run.history[-1], 0
        while _can_move(run) and not (rival and self._recognised(run)):
            try:
                pricer = self._pricer(run)
                splits, removals = pricer.splits(self.dividers), pricer.removals()
                self.least_loss = removals[0].loss
                better = self._promising(run, splits, removals, max(record, run.history[-1]))
                if not splits or self.least_loss > HOPE * max(splits[0].gain, pricer.chance):
                    self._clear.add(run)
                elif not better and (not rival or merit(self.climb(run, rival)) > merit(rival)):
                    trials = (Run(m, self.data) for m in self._long_shots(run, splits, removals))
                    better = next((trial for trial in trials if self.beats(trial, run)), None)
            except FAILED:
                better = None
            if better is None:
                break
            record, run = max(record, run.history[-1]), self.climb(better, None, BRIEF)
            n_in_vain = 0 if merit(run) > merit(best) + self.margin(run.model) else n_in_vain + 1
            best = max(run, best, key=merit)
            if n_in_vain == MOST_FAILURES:  # moves that end in a collapse can go round in a circle
                break
            is_doubtful = splits[0].gain - self.least_loss < self._doubt(run.model)
            if is_doubtful and self.noise > 0.5 and self.work_left < 0:
                break  # what is left to find is beyond this sample
        return self.climb(best, rival)

    def _promising(
        self, run: Run, splits: list[Split], removals: list[Removal], record: float
    ) -> Run | None:
        """Try all the exchanges that promise a gain, then the better half of them, and so on."""
        # While the budget lasts, a move gets the benefit of the doubt, and afterwards its burden.
        doubt = self._doubt(run.model)
        doubt = doubt if self.work_left < 0 else -doubt * (self.noise > 0.5)
        pairs = exchanges(splits, removals, self.margin(run.model) + doubt)
        while pairs:
            model = moved(run.model, run.statistics, *zip(*pairs, strict=True))
            trial = self.climb(Run(model, self.data), None, BRIEF[:1])
            # If the gain has come but some component collapsed, the next exchange will remove it.
            promise = sum(split.gain - max(removal.loss, 0) for split, removal in pairs)
            if trial.history[-1] - record > promise / 2 > 0 or self.beats(trial, run):
                return trial
            pairs = pairs[: len(pairs) // 2]
        return None

    def _doubt(self, model: LatentModel) -> float:
        """Return how far a price may be off."""
        n_parameters = model.n_parameters / model.n_components
        return n_parameters**0.5 * self.data.nat + SPARE * n_parameters * self.noise

    def _long_shots(
        self, run: Run, splits: list[Split], removals: list[Removal]
    ) -> Iterator[LatentModel]:
        """Yield moves that pay only if the neighbours adjust, which prices leave out."""
        K = run.model.n_components
        # The work that may be risked follows the number of places where a fit can go wrong.
        reserve = -self.budget * max(0, 1 - 2 * self.noise) * (K // MOVE_SHARE) / MOST_FAILURES
        cheapest = list({removal.gone: removal for removal in removals[::-1]}.values())
        cheapest.sort(key=lambda removal: removal.loss)
        for removal in cheapest[: min(K - 1, MOST_FAILURES)]:
            if self.work_left > reserve and (pairs := exchanges(splits, [removal], -np.inf)):
                yield moved(run.model, run.statistics, *zip(*pairs, strict=True))

        count = 1 + K // MOVE_SHARE
        for _ in range(min(K, 2 * MOST_FAILURES)):
            if not (chosen := best_splits(splits)[:count]) or self.work_left < reserve:
                return
            splits = [split for split in splits if not any(split is c for c in chosen)]
            larger = Run(moved(run.model, run.statistics, chosen), self.data)
            removals = self._pricer(self.climb(larger, None, BRIEF[:2])).removals()
            if len(chosen) == 1:  # to undo the split would be no move at all
                removals = [r for r in removals if {r.gone, r.heir} != {chosen[0].parent, K}]
            removals = list(independent(removals))[: len(chosen)]
            if len(removals) == len(chosen):
                yield moved(larger.model, larger.statistics, (), removals)
            count = (count + 1) // 2

    def grown(self, model: LatentModel, size: int) -> LatentModel:
        """Split components, those that gain most first, until there are `size`."""
        run = self.climb(Run(model, self.data), None, BRIEF[:1])
        while (K := run.model.n_components) < size:
            pricer = self._pricer(run)
            chosen = best_splits(pricer.splits(self.dividers))[: min((K + 1) // 2, size - K)]
            larger = moved(run.model, run.statistics, chosen or [pricer.twins()])
            run = self.climb(Run(larger, self.data), None, BRIEF[:2])
        return run.model
