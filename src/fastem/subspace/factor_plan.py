"""How a factor analysis starts."""

from typing import Any

import numpy as np
import scipy

from .._core.blas import serial_blas
from ..data import Dataset
from ..data.dataset import BLOCK_VALUES
from ..data.sampling import subsample
from ..emissions import Gaussian
from ..emissions.factor import LEAST_UNIQUENESS
from ..emissions.principal import principal_factors
from ..emissions.scatter import gram
from ..parameters import matrices
from ..start.halving import SuccessiveHalving
from .factor_model import FactorModel
from .parameters import Subspace
from .plan import column_scales
from .table import Table, observed_moments

FEW_COLUMNS = 64  # up to here an eigendecomposition costs no more than an iteration's overhead
RANDOM_STARTS = 10
# Further starts are not tried if the weakest factor is strong, what the factors leave is faint
# (both as variances, relative to the noise), and no column is near to a Heywood case.
STRONG, FAINT, CLEAR_SHARE = 5.0, 0.5, 0.01
LEAST_ISOTROPIC = 1e-12  # of the average variance; the likelihood keeps four digits there
LEAST_SEARCHED = 1e-6  # of a column's variance; EM goes on from there


class FactorStart:
    """Starts from the best loadings under each of a few guesses at the noise.

    Parameters
    ----------
    data : Table
    rank : int
    form : {"diag", "spherical"}
    settings : dict
        Further fields of the model.
    rotation : str or None
    noise : ndarray of shape (D,) or None
        The user's guess.
    given : FactorModel or None
        A model to continue from.
    """

    def __init__(
        self,
        data: Table,
        rank: int,
        form: str,
        settings: dict[str, Any],
        rotation: str | None,
        noise: np.ndarray | None,
        given: FactorModel | None,
    ) -> None:
        self.data, self.rank, self.form, self.rotation = data, rank, form, rotation
        self.settings, self.noise, self.given = settings, noise, given
        self.filled = self._filled() if data.n_incomplete else data
        pool = self.filled.pool
        assert pool is not None
        self.mean = pool.moments.means
        centred = pool.rows[:, :-1] - pool.rows[:, -1:] * (self.mean - pool.moments.centres)
        self.rows = centred / np.sqrt(pool.n_observations)  # their gram is the covariance
        self.variances = column_scales(np.einsum("ij,ij->j", self.rows, self.rows), self.mean[0])
        self.floor = LEAST_UNIQUENESS * self.variances
        if form == "spherical":
            varies = np.less(*data.frames.ranges)
            own = self.variances[varies if varies.any() else ...].copy()
            self.variances[:] = own.mean()
            # The noise is at most the narrowest column's variance, however wide the others are.
            self.floor[:] = max(LEAST_UNIQUENESS * own.min(), LEAST_ISOTROPIC * own.mean())

    def _filled(self) -> Table:
        """Return a sample of the rows, with the columns' means in the gaps."""
        frames = self.data.frames
        size = max(4 * self.rank + 100, BLOCK_VALUES // frames.n_features)
        sample = subsample(frames, size, np.random.default_rng(0))
        sample = self._with_rare_values(sample)
        X = sample.values()
        X = np.where(np.isnan(X), observed_moments(sample)[0], X)
        return Table(sample.replace(X=X, has_missing=False, dtype=np.float64))

    def _with_rare_values(self, sample: Dataset) -> Dataset:
        """Add the rows that hold the extremes of any column in which the sample shows no spread."""
        frames = self.data.frames
        X = sample.values()
        is_missed = np.less(*frames.ranges) & ~(np.fmin.reduce(X) < np.fmax.reduce(X))
        if not is_missed.any():
            return sample
        columns = np.flatnonzero(is_missed)
        found = frames.map(lambda piece: _extremes(piece.X, piece.weights, columns))
        extremes = _extremes(np.vstack(list(found)), None, columns)
        X = np.vstack([X, extremes])
        weights = sample.weights
        if weights is not None:
            weights = np.append(weights, np.full(len(extremes), weights.min()))
        return sample.replace(X=X, weights=weights)

    def _model(self, loadings: np.ndarray, mean: np.ndarray, variances: np.ndarray) -> FactorModel:
        noise = Gaussian(self.form, means=mean, covariances=variances)
        noise = noise.replace(floor=self.floor).bounded()
        subspace = Subspace(loadings, noise)
        return FactorModel(subspace=subspace, **self.settings)

    def _principal(self, shape: np.ndarray, level: float | None = None) -> FactorModel:
        loadings, noise = principal_factors(self.rows, shape, self.rank, level)
        return self._model(loadings[None], self.mean, noise[None])

    def _unexplained(self) -> list[np.ndarray]:
        """Return what the other columns leave of each one's variance, if that can be known."""
        if len(self.rows) <= len(self.variances):
            return []
        left = 1 / matrices.diagonal(matrices.invert(gram(self.rows)[None]))[0]
        return [left] if (left > LEAST_UNIQUENESS * self.variances).all() else []

    @serial_blas
    def start(self, rng: np.random.Generator) -> FactorModel:
        if self.given is not None:
            subspace = self.given.subspace
            return self._model(subspace.loadings, subspace.noise.means, subspace.noise.covariances)
        if self.noise is not None:
            return self._principal(self.noise, 1.0)
        if self.form == "spherical" or not self.rank:
            return self._principal(self.variances)
        shapes, D = [*self._unexplained(), self.variances], len(self.variances)
        if D > FEW_COLUMNS or self.rank == D:
            starts = map(self._principal, shapes)
            return SuccessiveHalving(self.filled).winner(starts).model
        correlation = gram(self.rows / np.sqrt(self.variances))
        guesses = [0.5 * shape / self.variances for shape in shapes]
        guesses.extend(rng.uniform(0.2, 1, (RANDOM_STARTS, D)) ** 3)
        return self._principal(_best_shares(correlation, self.rank, guesses) * self.variances, 1.0)

    def finish(self, model: FactorModel, converged: bool) -> FactorModel:
        is_users = self.given is not None and self.rotation is None
        return model if is_users else model.rotated(self.rotation)


def _extremes(X: np.ndarray, weights: np.ndarray | None, columns: np.ndarray) -> np.ndarray:
    """Return the rows of any weight that hold the least or the greatest value of these columns."""
    rows = np.arange(len(X)) if weights is None else np.flatnonzero(weights)
    chosen: set[int] = set()
    for column in columns:
        if not np.isnan(values := X[rows, column]).all():
            chosen.update(rows[[np.nanargmin(values), np.nanargmax(values)]])
    return X[sorted(chosen)]


def _best_shares(correlation: np.ndarray, rank: int, guesses: list[np.ndarray]) -> np.ndarray:
    """Return the likeliest noise, (D,), as shares of the variances, that the guesses lead to.

    A factor that the data do not need gives the likelihood many optima, and long ridges on which
    EM crawls. With the loadings at their best for each noise, quasi-Newton steps follow those
    quickly (Joreskog, 1967).
    """

    def spectrum(log_shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scales = np.exp(-0.5 * log_shares)
        return np.linalg.eigh(correlation * scales * scales[:, None])

    def loss(log_shares: np.ndarray) -> tuple[float, np.ndarray]:
        values, axes = spectrum(log_shares)
        n_left = max(len(values) - rank, np.count_nonzero(values < 1))
        value = log_shares.sum() + values[:n_left].sum() + (1 + np.log(values[n_left:])).sum()
        return value, axes[:, :n_left] ** 2 @ (1 - values[:n_left])

    best, bounds = None, scipy.optimize.Bounds(np.log(LEAST_SEARCHED), 0)
    for guess in guesses:
        start = np.log(np.maximum(guess, LEAST_SEARCHED))
        found = scipy.optimize.minimize(
            loss, start, method="L-BFGS-B", jac=True, bounds=bounds, tol=1e-12
        )
        if best is None or found.fun < best.fun - 1e-9:
            best = found
            signals = spectrum(best.x)[0] - 1
            is_clear = signals[-rank] > STRONG and abs(signals[:-rank]).max() < FAINT
            if is_clear and best.x.min() > np.log(CLEAR_SHARE):
                break
    assert best is not None
    return np.exp(best.x)
