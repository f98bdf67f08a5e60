"""The default start of a left-to-right HMM: dividing each sequence among the states, in order."""

import heapq

import numpy as np

from ..data import Dataset
from ..data.sampling import subsample, thinned
from ..em.loop import Run
from ..emissions.base import Emission
from ..emissions.clustering import standardize
from ..emissions.members import views
from ..hidden.arcs import Arcs
from ..inference.hmm import HMMModel
from .climbing import Runner, merit
from .partitions import chain_from_path

MOST_DIVIDED_STATES = 100
N_DIVIDED = 30  # sequences whose change points are looked for
N_TRIAL_ITERATIONS = 8
CLEAR_GAIN = 0.02  # nats for each value


def left_to_right(
    blank: Emission,
    arcs: Arcs,
    data: Dataset,
    sample_size: int,
    rng: np.random.Generator,
) -> HMMModel:
    """Start from equal stretches of each sequence, unless change points do clearly better."""
    K = arcs.n_states
    step = max(1, int(data.sizes.max()) // sample_size)
    if step > 1 and data.is_scattered:  # even thinned, all the sequences might not fit
        data = subsample(data, step * sample_size, rng, whole=True)
    sample = subsample(thinned(data, step) if step > 1 else data, sample_size, rng, whole=True)
    sample = sample.replace(labels=None)

    def fitted(part: Dataset, path: np.ndarray) -> HMMModel:
        chain = chain_from_path(arcs, part, path, min(0.1, K / part.sizes.mean()))
        # Allow a start in any state that no arc enters, or else it could never be visited.
        chain = chain.replace(startprob=arcs.entries / arcs.entries.sum())
        emission = blank.start(part.unordered(), path, K)
        return HMMModel(chain, emission)

    lengths = np.repeat(sample.sizes, sample.sizes)
    model = fitted(sample, sample.positions * K // np.maximum(lengths, K))  # no state is skipped
    if K <= MOST_DIVIDED_STATES:
        few = sample.stretches(sample.starts[:N_DIVIDED], sample.sizes[:N_DIVIDED])
        points = standardize(views(blank, few.values())[0])
        path = np.concatenate([_divide(part, K) for part in np.split(points, few.starts[1:])])
        rival, runner = fitted(few, path), Runner(sample)
        trials = [Run(start.smoothed(), sample) for start in (model, rival)]
        for trial in trials:
            runner.advance(trial, None, [N_TRIAL_ITERATIONS])
        margin = max(model.n_parameters, CLEAR_GAIN * sample.total_weight * data.n_features)
        model = rival if merit(trials[1]) > merit(trials[0]) + margin else model

    moves = model.point.transmat * np.where(arcs.sources == arcs.targets, 1, 1 / step)
    return model.with_arrays({"hidden.transmat": arcs.normalized(moves, moves)})


def _divide(points: np.ndarray, n_parts: int) -> np.ndarray:
    """Cut a sequence where its mean changes most, and return each frame's segment number."""
    sums = np.vstack([np.zeros(points.shape[1]), np.cumsum(points, axis=0)])
    candidates: list[tuple[float, int, int, int]] = []

    def consider(start: int, stop: int) -> None:
        if (n := stop - start) > 1:
            before = np.arange(1, n)
            excess = sums[start + 1 : stop] - sums[start]
            excess -= before[:, None] / n * (sums[stop] - sums[start])
            gains = np.einsum("tj,tj->t", excess, excess) * n / (before * (n - before))
            heapq.heappush(candidates, (-gains.max(), start, start + 1 + int(gains.argmax()), stop))

    consider(0, len(points))
    is_cut = np.zeros(len(points), np.int64)
    for _ in range(min(n_parts, len(points)) - 1):
        _, start, cut, stop = heapq.heappop(candidates)
        is_cut[cut] = 1
        consider(start, cut)
        consider(cut, stop)
    return np.cumsum(is_cut)
