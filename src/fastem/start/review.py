"""Checking a model found on a sample against all the data, and searching for what it missed."""

import contextlib
from collections.abc import Sequence

import numpy as np

from .._core.blas import serial_blas
from ..data import Dataset
from ..data.sampling import subsample
from ..em.loop import Run
from ..em.stopping import LOOSEST
from ..emissions.members import rounded
from ..inference.model import LatentModel
from .approach import swept
from .climbing import BRIEF, FAILED, Runner, is_better, merit
from .effort import BUDGET, PATIENCE, pricing_work
from .exchange import Exchanger
from .focus import focus
from .partitions import opened
from .plan import Found
from .resizing import Resizer
from .search import Search

GROWTH = 8  # the factor by which the sample grows; a million rows take two steps
# If the first search ran out of budget, the model is rebuilt until the review has done the work of
# REVIEW_PASSES passes over the data, or MOST_BUDGETS budgets. On chromatin marks, an HMM then gets
# about ten tries, of which one in three finds the best optimum.
REVIEW_PASSES, MOST_BUDGETS = 140, 14
COSTLY_PASS = BUDGET / 8  # a dozen such passes, to compare two models, would outweigh the search
RANKING_ROWS = 50  # per parameter; a smaller sample would overfit a rebuilt model


class Judge(Runner):
    """Keeps the model that is best on all the data, comparing for at most some `rounds`."""

    def __init__(self, model: LatentModel, data: Dataset, rounds: Sequence[int]) -> None:
        super().__init__(data, budget=0)
        self.incumbent, self.rounds, self.has_changed = Run(model, data), rounds, False

    @property
    def model(self) -> LatentModel:
        """The best model so far."""
        return self.incumbent.model

    def adopts(self, model: LatentModel) -> bool:
        """Return whether a model is the better, and if so keep it."""
        challenger = Run(model, self.data)
        if has_won := self._wins(challenger, self.incumbent):
            self.incumbent, self.has_changed = challenger, True
        return has_won

    def _wins(self, challenger: Run, incumbent: Run) -> bool:
        if challenger.model.work(self.data) >= COSTLY_PASS:
            # One update removes most of a model's overfitting to its sample.
            return is_better(*(self.advance(run, None, [2]) for run in (challenger, incumbent)))
        if self.beats(challenger, self.advance(incumbent, None, BRIEF[:1]), self.rounds):
            return True
        is_fair = len(challenger.history) <= len(incumbent.history)
        return is_fair and is_better(challenger, incumbent)


@serial_blas  # idle BLAS threads would spin, and take cores from the next pass
def reviewed(found: Found, data: Dataset, size: int, rng: np.random.Generator) -> Found:
    """Search again on samples of badly explained rows, while that improves the fit to all rows.

    A component that is useless on a sample may be useful on more data, so the sample then grows
    from its first `size` rows.
    """
    data = data.replace(labels=None)
    models = [opened(model, 1 / size) for model in (found.model, *found.rivals)]
    model = _best_on_new_rows(models, data, size, rng)
    # The largest sample on which moves can be priced within two budgets.
    largest = int(min(len(data), len(data) * 2 * BUDGET / pricing_work(model, data)))
    if size < model.n_parameters and pricing_work(model, data) > BUDGET:
        model = _exchanged_on_all(model, rounded(model.emission, data), max(size, largest), rng)
        return found._replace(model=model, n_agreeing=1)
    data = rounded(model.emission, data) if largest < len(data) else data
    judge, is_complete = Judge(model, data, BRIEF if largest == len(data) else BRIEF[:2]), False
    with contextlib.suppress(*FAILED):  # the judge still has a sound model
        is_complete = _search_samples(judge, found, size, largest, rng)
    if not (is_complete or found.is_sure) and size > RANKING_ROWS * model.n_parameters:
        _rebuild(judge, size, rng)
    has_changed = judge.has_changed or model is not models[0]
    return found._replace(model=judge.model, n_agreeing=1 if has_changed else found.n_agreeing)


def _search_samples(
    judge: Judge, found: Found, size: int, largest: int, rng: np.random.Generator
) -> bool:
    """Offer the judge what searches on new samples find. Return whether one saw all the data."""
    model, data, first_size = judge.model, judge.data, size
    while model.n_components > 1:
        sample, excess = focus(judge.model, data, size, rng)
        sample = rounded(model.emission, sample) if size < len(data) else sample
        search = Search(sample, excess, rng, 0)
        if is_costly := pricing_work(model, sample) > BUDGET / 2 and size < len(data):
            search.ways = ("by_surprise",)  # best at finding what a sample missed
        search.may_grow = GROWTH * size <= largest or size < largest == len(data)
        search.is_deep = not (is_costly or found.is_too_small)
        search.crossing_work = 0  # the first sample already shows a wrong pairing
        first = search.advance(Run(judge.model, sample), None, BRIEF)
        proposed = search.best((), first).model
        is_new = proposed is not first.model
        if size >= len(data):  # the search has judged on all the data itself
            judge.incumbent = Run(proposed, data)
            judge.has_changed |= is_new
            return True
        judge.work_left += search.work_left
        has_paid = is_new and judge.adopts(opened(proposed, 1 / size))
        # A useless component may only seem useful on a new sample, by fitting its noise.
        has_spare = search.has_spare or (found.has_spare and size == first_size and not has_paid)
        if search.may_grow and (search.is_suspect or has_spare):
            size = min(GROWTH * size, largest)
        elif not has_paid or is_costly:
            break
    return False


def _best_on_new_rows(
    models: list[LatentModel], data: Dataset, size: int, rng: np.random.Generator
) -> LatentModel:
    """Return the model that scores best on more rows than the `size` that they were fitted to."""
    if len(models) == 1:
        return models[0]
    sample = subsample(data, GROWTH * size, rng)
    return max(models, key=lambda model: model.log_likelihood(sample))


def _rebuild(judge: Judge, size: int, rng: np.random.Generator) -> None:
    """Rebuild the model on one new sample after another, and offer every result to the judge.

    A sample is too noisy to say which of two distant optima is the better, so all the data do.
    """
    budget = min(REVIEW_PASSES * judge.model.work(judge.data), MOST_BUDGETS * BUDGET)
    budget *= PATIENCE if judge.model.is_sequential else 1
    judge.rounds = BRIEF  # states that differ only in their transitions part slowly
    while (left := budget + judge.work_left) > 0 and judge.model.n_components > 1:
        resizer = Resizer(*focus(judge.model, judge.data, size, rng), rng, left)
        with contextlib.suppress(*FAILED):
            if not (rebuilt := resizer.rebuilt(judge.model)):
                return
            before = judge.incumbent
            if judge.adopts(opened(rebuilt, 1 / size)):
                chance = rebuilt.n_parameters / 2 * judge.data.nat
                if merit(judge.incumbent) > merit(before) + chance:
                    continue  # the search behind a try that pays is not charged
        budget -= left - resizer.work_left
        judge.spend(judge.model, 1)  # for drawing the sample


def _exchanged_on_all(
    model: LatentModel, data: Dataset, size: int, rng: np.random.Generator
) -> LatentModel:
    """Make exchanges in a model that any affordable sample would overfit.

    Samples are used only to price the moves, which are then fitted to all the data.
    """
    judge = Runner(data, budget=0)
    incumbent, gain = Run(swept(model, data, rng), data), np.inf
    enough = LOOSEST * model.n_parameters * data.nat
    while model.n_components > 1 and gain > enough:
        exchanger = Exchanger(*focus(incumbent.model, data, size, rng), rng)
        exchanger.ways = "by_surprise", "by_length"  # the cheapest, as the sample is large
        try:
            if not (proposed := exchanger.proposal(incumbent.model, enough)):
                break
            challenger = judge.advance(Run(proposed, data), None, [2])
        except FAILED:
            break
        # Both get the same two passes, or the challenger would win by what EM alone gains.
        gain = merit(challenger) - merit(
            judge.advance(incumbent, None, [len(incumbent.history) + 2])
        )
        incumbent = max(incumbent, challenger, key=merit)
    return incumbent.model
