"""The search for the best optimum on one sample: independent starts, each with its exchanges.

Starts are made until the best optimum is clear, enough of them agree, or the budget is spent.
"""

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from ..data import Dataset
from ..em.loop import NotFiniteError, Run
from ..emissions.members import rounded
from ..inference.model import LatentModel
from .climbing import BRIEF, FAILED, merit
from .effort import is_scarce
from .exchange import Exchanger, can_move
from .plan import Found

MOST_STARTS = 16  # finds an optimum that a quarter of all starts reach, 99 times in 100
MOST_AGREEING = 4

# A group of starts that counts as one. Successive halving keeps the best of them.
Bracket = Sequence[LatentModel]


class Search(Exchanger):
    """Makes independent starts on one sample, and remembers where they led."""

    least_starts = 1  # the fewest starts whose agreement can end the search

    @functools.cached_property
    def _known(self) -> list[tuple[float, Run]]:
        """The merit of each optimum seen, and the run that exchanges led to from it."""
        return []

    @classmethod
    def on_sample(
        cls, sample: Dataset, data: Dataset, budget: float, rng: np.random.Generator
    ) -> "Search":
        """Return a search on a uniform random sample."""
        left_out = 1 - min(1.0, sample.total_weight * data.nat / data.total_weight)
        return cls(sample.replace(labels=None), left_out * sample.item_weights, rng, budget)

    def best(self, brackets: Iterable[Bracket | int], first: Run | None = None) -> Found:
        """Return the best optimum, of these starts and of any run that is under way.

        A start that repeats an earlier one is given as its index.
        """
        ends: list[Run | None] = []
        best, failure, is_sure, offset = None, None, False, int(first is not None)
        is_deep, self.is_deep = self.is_deep, False  # the costliest moves are for the winner alone
        starts = itertools.chain([first] if first else [], brackets)
        for start in itertools.islice(starts, MOST_STARTS):
            before = self.work_left
            try:
                end = ends[offset + start] if isinstance(start, int) else self._end(start, best)
            except FAILED as error:
                end, failure = None, error
            ends.append(end)
            if end and (best is None or merit(end) > merit(best)):
                best = end
            if best is None:
                continue
            is_spent = 5 * self.work_left < before  # most later starts are given up early
            # Slow EM is a sign of overlap, and so of other optima that no move reaches. Any two of
            # the three signs of a single optimum will do.
            is_fast = len(best.history) <= BRIEF[-1]
            signs = best in self.clear, best in self.exhausted, is_fast
            is_clear = sum(signs) >= 2 or (best in self.clear and is_spent)
            is_clear &= bool(self.noise) or not is_scarce(self.data, best.model.n_components)
            # The more optima there are, the less it proves that a few starts agree.
            is_agreed = ends.count(best) >= min(2 + len(set(ends)), MOST_AGREEING)
            is_sure = is_clear or (is_agreed and len(ends) >= self.least_starts)
            if is_sure or is_spent or not can_move(best):
                break
        if best is None:
            raise failure or ValueError("There is no start to choose from.")
        best = self._deepened(best) if is_deep else best
        self.recall(best)
        # One component's overfitting is enough to put the wrong optimum first.
        least = merit(best) - self.noise * best.model.n_parameters / best.model.n_components
        close = [end for end in dict.fromkeys(ends) if end and merit(end) > least]
        rivals = [end.model for end in close if end is not best]
        n_agreeing = max(1, ends.count(best))
        return Found(
            best.model, len(ends), n_agreeing, is_sure, self.has_spare, self.is_too_small, rivals
        )

    def best_or(self, brackets: Iterable[Bracket | int], plain: Callable[[], LatentModel]) -> Found:
        """Return the best optimum, or a `plain` start if the search chased an infinite likelihood.

        That can happen with a user's emission, which may have no floors.
        """
        try:
            return self.best(brackets)
        except NotFiniteError:
            return Found(plain())

    def _deepened(self, run: Run) -> Run:
        """Return the best that reheating and the costliest moves make of the winner."""
        self.recall(run)
        run = self.relaxed(run)
        if run in self.clear or (self.may_grow and self.is_suspect):
            return run
        self.is_deep = True
        self._known.clear()  # or the winner would count as explored already
        deeper = self.improved(run)
        return deeper if merit(deeper) > merit(run) + self.margin(run.model) else run

    def _end(self, start: Bracket | Run, best: Run | None) -> Run:
        """Return the optimum that a start leads to. A known optimum gives the same object."""
        if self.noise and not (best or isinstance(start, Run)):
            self.data = rounded(start[0].emission, self.data)  # which the sample's noise dwarfs
        run = start if isinstance(start, Run) else self.winner(start, BRIEF[:2] if best else BRIEF)
        run = self.advance(run, best) if best else run
        if end := self._recognised(run):
            return end
        reached = merit(run)
        # Pricing is slow, so skip a start that trails by over twice what exchanges have gained.
        most_gained = max([merit(end) - value for value, end in self._known], default=0)
        is_far_behind = best and reached + 2 * most_gained < merit(best) - self.margin(run.model)
        improved = run if is_far_behind else self.improved(run, best)
        end = self._recognised(improved) or improved
        self._known.extend([(reached, end), (merit(end), end)])
        return end

    def _recognised(self, run: Run) -> Run | None:
        reached, margin = merit(run), self.margin(run.model)
        return next((end for value, end in self._known if abs(value - reached) < margin), None)

    def is_known(self, run: Run) -> bool:
        return self._recognised(run) is not None
