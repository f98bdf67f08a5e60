"""The initialisation of a factor analysis."""

from typing import Any, NamedTuple

import numpy as np
import scipy

from .._core.blas import serial_blas
from ..aliases import CovarianceType
from ..data import Dataset
from ..data.dataset import BLOCK_VALUES
from ..data.sampling import subsample
from ..emissions import Gaussian
from ..emissions.factor import LEAST_UNIQUENESS
from ..emissions.principal import principal_factors
from ..emissions.scatter import gram
from ..parameters import matrices
from ..start.climbing import Runner
from .factor_model import FactorModel
from .parameters import Subspace
from .pooled import column_scales
from .rows import PooledRows, observed_moments

FEW_COLUMNS = 64  # up to here an eigendecomposition costs no more than an iteration's overhead
RANDOM_STARTS = 10
# No further starts are tried if the weakest factor is strong, the residual correlation is faint
# (both as variances, relative to the noise), and no column is close to being a Heywood case.
STRONG, FAINT, CLEAR_SHARE = 5.0, 0.5, 0.01
LEAST_ISOTROPIC = 1e-12  # of the average variance; the likelihood keeps four digits there
LEAST_SEARCHED = 1e-6  # of a column's variance; EM goes on from there


class Spread(NamedTuple):
    """The moments for the initialisation, with the columns' means in place of missing values."""

    filled: PooledRows
    mean: np.ndarray  # (1, D)
    root: np.ndarray  # rows whose Gram matrix is the covariance
    variances: np.ndarray  # (D,), and all the same for isotropic noise
    floor: np.ndarray


def measure_spread(data: PooledRows, rank: int, is_isotropic: bool) -> Spread:
    """Return the data's moments, and the floor that they set."""
    filled = PooledRows(_filled_sample(data.frames, rank)) if data.n_incomplete else data
    pool = filled.pool
    assert pool is not None
    mean = pool.moments.means
    centred = pool.rows[:, :-1] - pool.rows[:, -1:] * (mean - pool.moments.centres)
    root = centred / np.sqrt(pool.n_observations)
    variances = column_scales(np.einsum("ij,ij->j", root, root), mean[0])
    floor = LEAST_UNIQUENESS * variances
    if is_isotropic:
        varies = np.less(*data.frames.ranges)
        own = variances[varies if varies.any() else ...].copy()
        variances[:] = own.mean()
        # The noise is at most the narrowest column's variance, however wide the others are.
        floor[:] = max(LEAST_UNIQUENESS * own.min(), LEAST_ISOTROPIC * own.mean())
    return Spread(filled, mean, root, variances, floor)


@serial_blas
def first_model(
    spread: Spread,
    rank: int,
    form: CovarianceType,
    guess: np.ndarray | None,
    settings: dict[str, Any],
    rng: np.random.Generator,
) -> FactorModel:
    """Return the best loadings for the user's `guess` at the noise, or for the best of a few.

    `form` is the noise's, "diag" or "spherical", and `settings` are further fields of the model.
    """
    root, variances = spread.root, spread.variances

    def principal(shape: np.ndarray, level: float | None = None) -> FactorModel:
        loadings, left = principal_factors(root, shape, rank, level)
        noise = Gaussian(form, means=spread.mean, covariances=left[None])
        subspace = Subspace(loadings[None], noise).with_floor(spread.floor)
        return FactorModel(subspace=subspace, **settings)

    if guess is not None:
        return principal(guess, 1.0)
    if form == "spherical" or not rank:
        return principal(variances)
    shapes, D = [*_unexplained(root, variances), variances], len(variances)
    if D > FEW_COLUMNS or rank == D:
        return Runner(spread.filled).winner(map(principal, shapes)).model
    guesses = [0.5 * shape / variances for shape in shapes]
    guesses.extend(rng.uniform(0.2, 1, (RANDOM_STARTS, D)) ** 3)
    return principal(_best_shares(gram(root / np.sqrt(variances)), rank, guesses) * variances, 1.0)


def _unexplained(root: np.ndarray, variances: np.ndarray) -> list[np.ndarray]:
    """Return each column's residual variance given the others, if it can be estimated."""
    if len(root) <= len(variances):
        return []
    left = 1 / matrices.diagonal(matrices.invert(gram(root)[None]))[0]
    return [left] if (left > LEAST_UNIQUENESS * variances).all() else []


def _filled_sample(frames: Dataset, rank: int) -> Dataset:
    """Return a sample of the rows, with the columns' means in place of missing values."""
    size = max(4 * rank + 100, BLOCK_VALUES // frames.n_features)
    sample = _with_rare_values(subsample(frames, size, np.random.default_rng(0)), frames)
    X = sample.values()
    X = np.where(np.isnan(X), observed_moments(sample)[0], X)
    return sample.replace(X=X, has_missing=False, dtype=np.float64)


def _with_rare_values(sample: Dataset, frames: Dataset) -> Dataset:
    """Add the rows that hold the extremes of any column in which the sample shows no spread."""
    X, weights = sample.values(), sample.weights
    is_missed = np.less(*frames.ranges) & ~(np.fmin.reduce(X) < np.fmax.reduce(X))
    if not is_missed.any():
        return sample
    columns = np.flatnonzero(is_missed)
    found = frames.map(lambda piece: _extremes(piece.X, piece.weights, columns))
    extremes = _extremes(np.vstack(list(found)), None, columns)
    if weights is not None:
        weights = np.append(weights, np.full(len(extremes), weights.min()))
    return sample.replace(X=np.vstack([X, extremes]), weights=weights)


def _extremes(X: np.ndarray, weights: np.ndarray | None, columns: np.ndarray) -> np.ndarray:
    """Return the rows that hold these columns' extremes, among those of non-zero weight."""
    rows = np.arange(len(X)) if weights is None else np.flatnonzero(weights)
    chosen: set[int] = set()
    for column in columns:
        if not np.isnan(values := X[rows, column]).all():
            chosen.update(rows[[np.nanargmin(values), np.nanargmax(values)]])
    return X[sorted(chosen)]


def _best_shares(correlation: np.ndarray, rank: int, guesses: list[np.ndarray]) -> np.ndarray:
    """Return the best noise from these starts, (D,), as fractions of the variances.

    A factor that the data do not need gives the likelihood many optima, and long ridges on which
    EM crawls. With the loadings at their best for each noise, quasi-Newton steps follow those
    quickly (Jöreskog, 1967).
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
