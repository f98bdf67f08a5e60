"""Leaving a poor optimum by blurring the posteriors, and letting EM sharpen them again.

Where components overlap or have few rows, each holds on to the rows that it has overfitted, and
probabilities stick at 0. No exchange mends that, as it is spread over all the components. This is
one cycle of deterministic annealing (Ueda and Nakano, 1998), repeated while it pays.
"""

import contextlib

from ..data import Dataset
from ..em.loop import Run
from ..inference.mixture import MixtureModel
from ..inference.model import LatentModel
from .climbing import FAILED, ROUNDS, Runner, outlook

# The powers of the posteriors, in the order tried. On 41 simulated problems of latent classes that
# overlap, either alone gained less, and so did the other order.
POWERS = 0.04, 0.2
LATE_ROUNDS = ROUNDS[3:]  # blurred components part slowly at first


def reheated(run: Run, runner: Runner) -> Run:
    """Return the best run that cycles of blurring and iterating reach within a runner's budget."""
    margin = runner.margin(run.model)
    runner.advance(run)
    with contextlib.suppress(*FAILED):
        for power in POWERS:
            while runner.work_left > 0:
                # A run that the budget cut short could not show where it leads.
                judge = Runner(runner.data, budget=float("inf"))
                trial = Run(blurred(run.model, runner.data, power), runner.data)
                runner.spend(run.model, judge.advance(trial, run, LATE_ROUNDS).n_passes)
                if outlook(trial, margin) < outlook(run, margin) + margin:
                    break
                run = trial
    return run


def blurred(model: LatentModel, data: Dataset, power: float) -> LatentModel:
    """Return the model after an update from flattened posteriors. A chain stays as it is."""
    posteriors = model.posteriors(data).astype(float) ** power + 1 / len(data)
    posteriors *= (data.unordered().item_weights / posteriors.sum(axis=1))[:, None]
    emission = model.emission.update(model.emission.accumulate(data.values(), posteriors))
    if data.lengths is not None:
        return model.replace(emission=emission)
    return MixtureModel.of(posteriors.sum(axis=0) / posteriors.sum(), emission)
