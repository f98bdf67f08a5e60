"""Extended Baum-Welch, expressed as statistics for the ordinary M-step.

The numerator statistics minus the denominator statistics give the gradient, but their counts and
variances may be negative. Adding pseudo-frames from the current parameters makes them valid. That
keeps the direction of the step, and more pseudo-frames give a shorter step. I-smoothing adds
pseudo-frames from the *anchor*, the model that training started from.
"""

from typing import Any, NamedTuple

import numpy as np

from ..em.statistics import Statistics
from ..emissions import Categorical, Gaussian, MixtureOf
from ..hidden.chain import Chain
from ..inference.hmm import HMMModel
from ..inference.mixture import MixtureModel
from ..inference.stays import SemiMarkovModel
from ..inference.truncated import TruncatedMixtureModel
from ..parameters.simplex import SIMPLEX
from ..parameters.tree import kinds

DAMPING = 2.0  # E: the least number of pseudo-frames for each frame of the denominator


class Contrast(NamedTuple):
    """Combines numerator and denominator statistics into those for an M-step.

    Attributes
    ----------
    smoothing : float
        The number of the anchor's pseudo-frames for each Gaussian or discrete distribution.
    step_size : float
        The fraction of the usual step to take.
    """

    smoothing: float
    step_size: float

    def statistics(
        self, model: Any, anchor: Any, numerator: Statistics, denominator: Statistics
    ) -> Statistics:
        """Return the statistics for a model's or an emission's M-step."""

        def within(member: str) -> Statistics:
            wholes = model, anchor, numerator, denominator
            return self.statistics(*(getattr(whole, member) for whole in wholes))

        def counts(parameter: str, member: str) -> np.ndarray:
            now, then = getattr(model, parameter), getattr(anchor, parameter)
            rows = np.arange(now.size).reshape(now.shape) // now.shape[-1]
            sides = getattr(numerator, member), getattr(denominator, member)
            return self._counts(rows, now, then, *sides)

        match model:
            case HMMModel():
                chain = self._chain(model.point, anchor.point, numerator, denominator)
                visits = np.ones(model.n_components)  # a state may have only pseudo-frames
                return Statistics(weight=1.0, counts=visits, emission=within("emission"), **chain)
            case MixtureModel():
                return Statistics(counts=counts("weights", "counts"), emission=within("emission"))
            case MixtureOf():
                mix_counts = counts("weights", "mix_counts")
                return Statistics(mix_counts=mix_counts, components=within("components"))
            case Categorical():
                return Statistics(symbols=counts("probabilities", "symbols"))
        return self._moments(model, anchor, numerator, denominator)

    def _counts(
        self,
        rows: np.ndarray,
        now: np.ndarray,
        then: np.ndarray,
        numerator: np.ndarray,
        denominator: np.ndarray,
    ) -> np.ndarray:
        """Return counts for probabilities that sum to 1 within each of `rows`."""

        def row_sums(values: np.ndarray) -> np.ndarray:
            return np.bincount(rows.ravel(), values.ravel())[rows]

        net = numerator - denominator + self.smoothing * then
        size = np.maximum(row_sums(net + DAMPING * denominator), 1e-300) / self.step_size
        # More damping would also keep a rare event's count positive, but would stall its row.
        return np.maximum(net + (size - row_sums(net)) * now, 0.5 * size * now)

    def _chain(
        self, chain: Chain, anchor: Chain, numerator: Statistics, denominator: Statistics
    ) -> dict[str, Any]:
        arcs, K = chain.arcs, chain.n_states

        def events(sums: Statistics) -> np.ndarray:
            ends = sums.ends * chain.models_length
            return np.concatenate([sums.starts, arcs.from_matrix(sums.transitions), ends])

        rows = np.concatenate([np.full(K, K), arcs.sources, np.arange(K)])
        counts = self._counts(
            rows, _choices(chain), _choices(anchor), events(numerator), events(denominator)
        )
        moves = arcs.to_matrix(counts[K:-K])
        return {"starts": counts[:K], "transitions": moves, "ends": counts[-K:]}

    def _moments(
        self, gaussian: Gaussian, anchor: Gaussian, numerator: Statistics, denominator: Statistics
    ) -> Statistics:
        def pseudo_frames(source: Gaussian, counts: np.ndarray) -> Statistics:
            second = np.ascontiguousarray((source.covariances.T * counts).T)
            first = np.zeros(source.means.shape)
            return numerator.replace(
                counts=counts, centres=source.means, first=first, second=second
            )

        smoothing = pseudo_frames(anchor, np.full(len(anchor.means), self.smoothing))
        net = (numerator + -1.0 * denominator + smoothing).about(gaussian.means)
        damping = np.maximum(DAMPING * denominator.counts, 2 * least_damping(gaussian, net))
        size = np.maximum(net.counts + damping, 1e-100) / self.step_size
        return net + pseudo_frames(gaussian, size - net.counts)


def least_damping(gaussian: Gaussian, moments: Statistics) -> np.ndarray:
    """Return the fewest pseudo-frames, (K,), that keep each covariance positive definite.

    Once whitened, each such frame adds the identity to [[count, first'], [first, second]]. The
    moments are about the present means.
    """
    W, counts = gaussian.whitening, moments.counts[:, None]
    if gaussian.is_diagonal:
        first, second = W * moments.first, W * W * moments.second
        return (np.hypot((counts - second) / 2, first) - (counts + second) / 2).max(axis=1)
    first = W @ moments.first[:, :, None]
    bordered = np.block([[counts[:, None], first.mT], [first, W @ moments.second @ W.mT]])
    return -np.linalg.eigvalsh(bordered)[:, 0]


def divergence(anchor: Any, model: Any) -> float:
    """Return the sum of KL(anchor || model) over the Gaussians and the discrete distributions.

    I-smoothing is a penalty of this value times the number of its pseudo-frames.
    """
    if isinstance(model, HMMModel):
        pairs = [(_choices(anchor.point), _choices(model.point))]
    else:
        pairs = [(anchor.weights, model.weights)]
    then, now = anchor.emission, model.emission
    names = [name for name, kind in kinds(now).items() if kind is SIMPLEX]
    pairs += [(then.arrays()[name], now.arrays()[name]) for name in names]
    with np.errstate(divide="ignore"):
        total = sum((p[p > 0] * (np.log(p[p > 0]) - np.log(q[p > 0]))).sum() for p, q in pairs)
    then, now = _family(then), _family(now)
    if not isinstance(now, Gaussian):
        return total
    shift, W = then.means - now.means, now.whitening
    if now.is_diagonal:
        misfit, ratios = W * W * (then.covariances + shift * shift), W / then.whitening
    else:
        misfit = W @ (then.covariances + shift[:, :, None] * shift[:, None, :]) * W
        ratios = np.einsum("kii->ki", W) / np.einsum("kii->ki", then.whitening)
    return total + 0.5 * (misfit.sum() - shift.size) - np.log(ratios).sum()


def trainable(model: Any) -> Any:
    """Return the model prepared for this update, or raise a ValueError if it is unsupported."""
    family = _family(model.emission)
    if model.is_variational or type(family) not in (Gaussian, Categorical):
        raise ValueError(
            'criterion="mmi" trains point estimates of Gaussian or categorical emissions, or of '
            f"mixtures of those, not {type(family).__name__} emissions. "
            'Use criterion="ml".'
        )
    if isinstance(model, SemiMarkovModel | TruncatedMixtureModel):
        raise ValueError(
            'criterion="mmi" cannot train models that have durations or truncation. '
            'Use criterion="ml".'
        )
    if getattr(family, "reg_covar", None) is None:
        return model
    # Adding reg_covar at every short step would accumulate, so it becomes a variance floor.
    family = family.replace(reg_covar=None, floor=np.maximum(family.floor, family.reg_covar))
    is_nested = isinstance(model.emission, MixtureOf)
    return model.replace(
        emission=model.emission.replace(components=family) if is_nested else family
    )


def _family(emission: Any) -> Any:
    return emission.components if isinstance(emission, MixtureOf) else emission


def _choices(chain: Chain) -> np.ndarray:
    """Return the probabilities of starting in each state, of each arc, and of ending."""
    end = chain.endprob if chain.models_length else np.zeros(chain.n_states)
    return np.concatenate([chain.startprob, chain.arc_weights, end])
