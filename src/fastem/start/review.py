"""Checking a model found on a sample against all the data, and searching for what it missed."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from ..data import Dataset
from ..em.loop import Run
from ..em.stopping import LOOSEST
from ..emissions.members import rounded
from ..inference.model import LatentModel
from .approach import swept
from .climbing import BRIEF, FAILED, Runner, is_better, merit
from .divisions import by_length, by_surprise
from .effort import BUDGET, pricing_work
from .exchange import Exchanger
from .focus import focus
from .partitions import opened
from .plan import Found
from .search import Bracket, Search

GROWTH = 8  # the factor by which the sample grows; a million rows take two steps
# If the first search ran out of budget, it continues for the work of REVIEW_PASSES passes over the
# data, up to MOST_BUDGETS budgets. This allows the second start that the chromatin marks need.
REVIEW_PASSES, MOST_BUDGETS = 80, 8
COSTLY_PASS = BUDGET / 8  # a dozen such passes, to compare two models, would outweigh the search
RANKING_ROWS = 50  # per parameter; a smaller sample cannot rank optima that are close

Brackets = Callable[[Dataset, float], Iterable[Bracket | int]]


def reviewed(
    found: Found, data: Dataset, size: int, brackets: Brackets, rng: np.random.Generator
) -> Found:
    """Search again on samples of badly explained rows, while that improves the fit to all rows.

    A component that is useless on a sample may be useful on more data, so the sample then grows
    from its first `size` rows. `brackets` gives further starts for a sample and a budget.
    """
    data, model = data.replace(labels=None), opened(found.model, 1 / size)
    most = min(len(data), len(data) * 2 * BUDGET / pricing_work(model, data))
    if size < model.n_parameters and pricing_work(model, data) > BUDGET:
        data = rounded(model.emission, data)
        return found._replace(model=_exchanged_on_all(model, data, int(max(size, most)), rng))
    data = rounded(model.emission, data) if most < len(data) else data
    judge, incumbent = Runner(data, budget=0), None
    budget = 0 if found.is_sure else min(REVIEW_PASSES * model.work(data), MOST_BUDGETS * BUDGET)
    rounds = BRIEF if most == len(data) else BRIEF[:2]
    while model.n_components > 1:
        sample, excess = focus(model, data, size, rng)
        can_rank = len(sample) > RANKING_ROWS * model.n_parameters
        search, has_paid = Search(sample, excess, rng, budget * can_rank), False
        if is_costly := pricing_work(model, sample) > BUDGET / 2 and size < len(data):
            search.dividers = (by_surprise,)  # best at finding what a sample missed
        search.may_grow = GROWTH * size <= most or size < most == len(data)
        search.is_deep = not is_costly
        search.crossing_work = 0  # the first sample already shows a wrong pairing
        first = search.advance(Run(model, sample), None, BRIEF)
        proposed = search.best(brackets(sample, search.budget) if search.budget else (), first)
        budget = 0
        found = found._replace(n_starts=found.n_starts + proposed.n_starts - 1)
        if proposed.model is first.model:
            found = found._replace(n_agreeing=found.n_agreeing + proposed.n_agreeing - 1)
        else:
            incumbent = incumbent or Run(model, data)
            challenger = Run(opened(proposed.model, 1 / size), data)
            if has_paid := _wins(judge, challenger, incumbent, rounds):
                incumbent, found = challenger, found._replace(n_agreeing=proposed.n_agreeing)
            model = incumbent.model
        if search.may_grow and search.is_suspect:
            size = int(min(GROWTH * size, most))
        elif not has_paid or is_costly or size >= len(data):
            break
    return found._replace(model=model)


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
        exchanger.dividers = by_surprise, by_length  # the cheapest, as the sample is large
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


def _wins(judge: Runner, challenger: Run, incumbent: Run, rounds: Sequence[int]) -> bool:
    """Return whether the challenger is the better on all the data."""
    if challenger.model.work(judge.data) < COSTLY_PASS:
        return judge.beats(challenger, judge.advance(incumbent, None, BRIEF[:1]), rounds)
    # One update removes most of a model's overfitting to its sample.
    return is_better(judge.advance(challenger, None, [2]), judge.advance(incumbent, None, [2]))
