"""Mixtures whose rows outside a box were never recorded.

References
----------
McLachlan and Jones (1988). Fitting mixture models to grouped and truncated data via the EM
algorithm. Biometrics.
"""

from dataclasses import dataclass

import numpy as np

from ..bayes.moments import Moments
from ..data import Dataset, read_frames
from ..data.warnings import listing
from ..em.statistics import Statistics
from ..emissions.base import Emission
from ..emissions.compiled import cached, log
from ..emissions.inexact import Instrument
from ..emissions.matching import can_match, matched
from ..exceptions import ImpossibleDataError
from .mixture import MixtureModel

LEAST_SHARE = 0.01  # a component with less than this inside the box is mostly extrapolated
MOST_DRAWS = 1e8  # values that sampling may draw and reject, which takes a few seconds
DRAWN_AT_ONCE = 1 << 20
# The share of a matching step to take. A far tail is exponential, and there a whole step is up to
# 4.6 times too long; a step converges if it is less than twice too long.
PACE = 1 / 3
# The likelihood may rise for ever as a component leaves the box, so haste ends at this probability.
LEAST_HASTENED = 1e-6
FEWEST_ROWS = 1e-9  # of a component's rows; fewer recorded ones are lost in rounding


@dataclass(eq=False, repr=False)
class TruncatedMixtureModel(MixtureModel):
    """The parameters are those before truncation, and the density is that of a recorded row.

    The E-step adds the rows that are expected to lie outside, as rows with bounds.

    Attributes
    ----------
    box : ndarray of shape (2, D)
        The lower and the upper limit of what is recorded, in the user's columns.
    """

    box: np.ndarray = None  # type: ignore[assignment]

    def arrange(self, data: Dataset) -> Dataset:
        return super().arrange(confined(data, self.box))

    def _regions(self) -> Dataset:
        """Return rows of bounds: first the box, then disjoint boxes that cover its outside."""
        regions, earlier = [self.box], np.outer([-np.inf, np.inf], np.ones(self.box.shape[1]))
        for j in np.flatnonzero(np.isfinite(self.box).any(axis=0)):
            for limit, end in zip(self.box[:, j], (-np.inf, np.inf), strict=True):
                if limit != end:
                    regions.append(earlier.copy())
                    regions[-1][:, j] = sorted([np.nextafter(limit, end), end])
            earlier[:, j] = self.box[:, j]
        lower, upper = np.swapaxes(regions, 0, 1)
        return self.emission.arrange(
            read_frames(np.full(lower.shape, np.nan), bounds=(lower, upper))
        )

    def _measure(self, regions: Dataset) -> tuple[Emission, np.ndarray, np.ndarray]:
        """Return the emission and the rows of the regions, and their log-probabilities, (R, K)."""
        instrument = Instrument(self.emission, regions)
        X = instrument.values(slice(None))
        return instrument.emission, X, instrument.emission.log_prob(X)

    @cached
    def _measured_regions(self) -> tuple[Emission, np.ndarray, np.ndarray]:
        return self._measure(self._regions())

    @cached
    def log_recorded(self) -> np.ndarray:
        """Return the log-probability, (K,), that each component's row is recorded."""
        return self._measure(self._regions().take(slice(0, 1)))[2][0]

    @property
    def _log_share(self) -> float:
        return float(np.logaddexp.reduce(self.log_recorded() + log(self.weights)))

    @property
    def drawn_weights(self) -> np.ndarray:
        return np.exp(self.log_recorded() + log(self.weights) - self._log_share)

    def _is_outside(self, data: Dataset) -> np.ndarray:
        """Return which rows, (n,), cannot have been recorded."""
        (lower, upper), columns = self.box, data.given_columns

        def of_piece(piece: Dataset) -> np.ndarray:
            X = piece.X[:, columns]
            is_outside = (X < lower) | (X > upper)
            if piece.bounds is not None:
                is_outside |= np.isnan(X) & (
                    (piece.bounds[:, 0] > upper) | (piece.bounds[:, 1] < lower)
                )
            return is_outside.any(axis=1)

        return data.joined(of_piece, 1)

    def require_inside(self, data: Dataset) -> None:
        """Raise an error that names the first row which has weight, but lies outside the box."""
        if (is_lost := self._is_outside(data) & (data.unordered().item_weights > 0)).any():
            raise ImpossibleDataError(
                f"truncation says that rows outside its box were never recorded, but "
                f"{data.row(is_lost.argmax())} is outside it. Drop such rows, or widen the box."
            )

    def expect(self, data: Dataset, recount: bool = True, negligible: float = 0) -> Statistics:
        if (key := ("inside", self.box.tobytes())) not in data.cache:
            self.require_inside(data)
            data.cache[key] = True
        seen = super().expect(data, recount, negligible)
        log_share, counts, unseen = self._unseen(seen.weight)
        return seen.replace(
            log_likelihood=float(seen.log_likelihood - seen.weight * log_share),
            counts=seen.counts + counts,
            emission=seen.emission + unseen,
        )

    def _unseen(self, n_seen: float) -> tuple[float, np.ndarray, Statistics]:
        """Return the box's log-probability, and the counts and statistics of the rows outside."""
        emission, X, scores = self._measured_regions()
        joint = scores + log(self.weights)
        if not (log_share := np.logaddexp.reduce(joint[0])) > -500:
            raise ImpossibleDataError(
                "The model gives the truncation box a probability of almost 0. Check the box, and "
                "any starting values."
            )
        joint[0] = -np.inf
        unseen = n_seen * np.exp(joint - log_share)
        return log_share, unseen.sum(axis=0), emission.accumulate(X, unseen)

    def hastened(self, statistics: Statistics, share: float = 1.0) -> Statistics:
        """Step further than EM, whose step shrinks with a component's probability in the box.

        Each Gaussian is fitted to its recorded rows alone, and then weighted to account for them.
        """
        emission, X, scores = self._measured_regions()
        gaussian, inside = self.emission, np.exp(scores[0])
        is_slow = LEAST_HASTENED < inside.min() < PACE
        is_free = not (self.hidden.frozen or self.point.priors) and self.component_of is None
        if not (is_slow and is_free and can_match(gaussian)):
            return statistics
        seen = statistics.emission + -1 * self._unseen(statistics.weight)[2]
        if not (seen.counts > FEWEST_ROWS * statistics.emission.counts).all():
            return statistics
        expected = emission.accumulate(X, np.outer(np.arange(len(X)) == 0, seen.counts))
        moved = matched(gaussian, seen, expected, share * np.maximum(inside, PACE))
        if moved is None:
            return statistics
        counts = seen.counts * np.exp(-self.replace(emission=moved).log_recorded().clip(-400))
        second = (counts * moved.covariances.T).T
        moments = Moments(counts=counts, centres=moved.means, first=0 * moved.means, second=second)
        return statistics.replace(counts=counts, emission=moments)

    def log_densities(self, data: Dataset) -> np.ndarray:
        densities = super().log_densities(data) - self._log_share
        return np.where(self._is_outside(data), -np.inf, densities)

    def log_likelihood(self, data: Dataset, best_only: bool = False) -> float:
        if (self._is_outside(data) & (data.unordered().item_weights > 0)).any():
            return -np.inf
        return super().log_likelihood(data, best_only) - data.total_weight * self._log_share

    def log_joint(self, X: np.ndarray) -> np.ndarray:
        return super().log_joint(X) - self._log_share

    def draw(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw rows within the box, by rejection."""
        (lower, upper), tries = self.box, np.exp(-self.log_recorded().clip(-500))
        if tries[states].sum() * len(lower) > max(MOST_DRAWS, 10 * len(states) * len(lower)):
            raise ValueError(
                f"Only {1 / tries[states].mean():.1g} of the model's rows fall within the box, "
                "which is too few to draw from. Set truncation=None for the whole model."
            )
        rows = super().draw(states, rng)
        while len(lacking := np.flatnonzero(((rows < lower) | (rows > upper)).any(axis=1))):
            each = tries[states[lacking]].clip(1, 1 + DRAWN_AT_ONCE / len(lacking)).astype(np.int64)
            drawn = super().draw(states[owners := lacking.repeat(each)], rng)
            is_kept = ((drawn >= lower) & (drawn <= upper)).all(axis=1)
            rows[owners[is_kept]] = drawn[is_kept]
        return rows

    def diagnose(self, statistics: Statistics, data: Dataset | None) -> tuple[list[str], bool]:
        findings, collapsed = super().diagnose(statistics, data)
        if len(remote := np.flatnonzero(self.log_recorded() < np.log(LEAST_SHARE))):
            findings.append(
                f"Under {LEAST_SHARE:.0%} of {listing([f'component {k}' for k in remote])} lies "
                "within the truncation box, so its weight and shape are extrapolated from a far "
                "tail. Try fewer components, or a prior."
            )
        return findings, collapsed


def confined(data: Dataset, box: np.ndarray | None) -> Dataset:
    """Return the data with bounds that keep every missing or censored value within the box."""
    if box is None:
        return data
    if data.errors is not None:
        raise ValueError("truncation cannot be used with errors. Leave one of them out.")
    if not data.has_missing:
        return data
    whole = np.broadcast_to(box, (len(data), *box.shape))
    if data.bounds is None:
        return data.replace(bounds=whole)
    is_apart = (data.bounds[:, :1] > box[1]) | (data.bounds[:, 1:] < box[0])
    return data.replace(bounds=np.where(is_apart, data.bounds, data.bounds.clip(*box)))
