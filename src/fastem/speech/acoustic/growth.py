"""The flat start, and the Gaussians that grow from it by splitting."""

import math
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from ...data import Dataset
from ...em.statistics import Statistics
from ...emissions import Gaussian
from .corpus import Corpus
from .lexicon import UNKNOWN, Lexicon
from .mmi import Discriminating
from .model import TRAINING_BEAMS, PhoneModel

# These are as in Kaldi's monophone recipe, or near it.
FIRST_SELF_LOOP = 0.75
OCCUPANCY_POWER = 0.25  # a state's number of Gaussians follows this power of its occupancy
FRAMES_TO_SPLIT = 40  # a state needs this many frames for each of its Gaussians
SPLIT_DISTANCE = 0.2  # standard deviations by which a split moves each mean

# These were chosen on held-out training speakers of AN4, by word errors, word edges and time.
VARIANCE_FLOOR = 0.01  # as a fraction of the corpus's variance
FIRST_SCALE, ANNEALING = 0.05, 1 / 3  # the scale reaches 1 after this part of the iterations
GROWING = 0.25, 0.85  # Gaussians are split between these fractions of the iterations
FRAMES_IN_SAMPLE = 200  # for each Gaussian
LAST_PASSES = 3  # this many final iterations use all the data


def default_size(n_frames: float) -> int:
    """Return the default number of Gaussians. On AN4, more cost time and gain little."""
    return round(min(n_frames / 100, 4 * math.sqrt(n_frames)))


def first_stage(flat: PhoneModel, size: int, n_iter: int, seed: int, n_mmi_iter: int) -> "Growing":
    """Return the model that grows to `size` Gaussians, geometrically."""
    numbers, first = np.arange(1, n_iter + 1), flat.n_components
    progress = np.interp(numbers, np.multiply(GROWING, n_iter - 1), [0, 1])
    targets = np.rint(first * (max(first, size) / first) ** progress).astype(np.int64)
    scales = FIRST_SCALE ** np.maximum(0, 1 - numbers / (ANNEALING * n_iter))
    return flat.as_stage(Growing, targets=targets, scales=scales, seed=seed, n_mmi_iter=n_mmi_iter)


def flat_start(lexicon: Lexicon, n_states: int, data: Corpus) -> PhoneModel:
    """Give every state the corpus's mean and variance."""
    moments = data.total(_moments)
    mean = moments.means
    variance = moments.about(mean).second / moments.counts
    scales = np.where(variance > 1e-24 * mean**2, variance, 1)[0]
    sizes = np.ones((len(lexicon.phones), n_states), np.int64)
    sizes[UNKNOWN] = 0
    copies = np.zeros(sizes.sum(), int)
    emission = Gaussian("diag", means=mean[copies], covariances=variance[copies])
    emission = emission.replace(floor=VARIANCE_FLOOR * scales).bounded()
    self_loops, occupancies = np.full(sizes.shape, FIRST_SELF_LOOP), np.zeros(sizes.shape)
    return PhoneModel(lexicon, emission, np.ones(len(copies)), sizes, self_loops, occupancies)


def _moments(data: Dataset) -> Statistics:
    weights, total = np.repeat(data.item_weights, data.sizes), cast(Statistics, 0)
    for rows in data.spans():
        X = data.values(rows)
        about = Gaussian("diag", means=X[:1], covariances=np.ones((1, X.shape[1])))
        total += about.accumulate(X, weights[rows, None])
    return total


@dataclass(eq=False, repr=False)
class Growing(PhoneModel):
    """A model in training, which splits Gaussians after its updates.

    Attributes
    ----------
    targets : ndarray
        The number of Gaussians after each iteration that is yet to come.
    scales : ndarray
        The annealing exponent of each of those iterations. Low ones avoid poor local optima.
    seed : int
    n_mmi_iter : int
        The iterations of MMI that follow.
    """

    targets: np.ndarray
    scales: np.ndarray
    seed: int
    n_mmi_iter: int

    def expect(self, data: Corpus, **_: Any) -> Statistics:
        """While the model is small, estimate the statistics from a new sample each time."""
        sample, scale = data, float(self.scales[0])
        share = FRAMES_IN_SAMPLE * self.n_components / data.total_weight
        if share < 1 and len(self.targets) > LAST_PASSES:
            sample = data.sample(share, np.random.default_rng([self.seed, len(self.targets), 1]))
        beams = [beam * math.sqrt(scale) for beam in TRAINING_BEAMS]  # wider during annealing
        found = super().expect(sample, scale=scale, beams=beams)
        factor = data.total_weight / sample.total_weight
        return found.replace(
            log_likelihood=factor * found.log_likelihood / scale, moves=factor * found.moves
        )

    def maximize(self, statistics: Statistics) -> Any:
        model = super().maximize(statistics)
        if len(self.targets) > 1:
            rng = np.random.default_rng([self.seed, len(self.targets)])
            return replace(
                model._split(self.targets[0], rng), targets=self.targets[1:], scales=self.scales[1:]
            )
        if self.n_mmi_iter:
            anchor = model.as_stage(PhoneModel)
            return model.as_stage(Discriminating, anchor=anchor, n_iter=self.n_mmi_iter)
        return model.as_stage(PhoneModel)

    def _split(self, target: int, rng: np.random.Generator) -> "Growing":
        """Split each state's heaviest Gaussians, until there are about `target` in all."""
        sizes, owners = self.sizes.ravel(), self.owners
        # Rank each possible split by the state's occupancy per Gaussian after it.
        order = np.lexsort((-self.weights, owners))
        new_sizes = sizes[owners] + 1 + np.arange(len(owners)) - (sizes.cumsum() - sizes)[owners]
        # After a flat start, a phone's states tie. Their order decides, not their last bits.
        frames = self.occupancies.ravel()[owners].astype(np.float32)
        claims = frames**OCCUPANCY_POWER / new_sizes * (frames >= FRAMES_TO_SPLIT * new_sizes)
        granted = np.argsort(-claims, kind="stable")[: max(0, target - len(owners))]
        copies = np.ones(len(owners), np.int64)
        copies[order[granted[claims[granted] > 0]]] = 2

        parents = np.repeat(np.arange(len(owners)), copies)
        sides = np.where(np.diff(parents, prepend=-1), 1, -1) * (copies[parents] - 1)
        signs = rng.choice([-1.0, 1.0], self.emission.means.shape)
        steps = SPLIT_DISTANCE * signs * np.sqrt(self.emission.covariances)
        means = self.emission.means[parents] + sides[:, None] * steps[parents]
        return replace(
            self,
            emission=self.emission.replace(
                means=means, covariances=self.emission.covariances[parents]
            ),
            weights=(self.weights / copies)[parents],
            sizes=np.bincount(owners[parents], minlength=len(sizes)).reshape(self.sizes.shape),
        )
