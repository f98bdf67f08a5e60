"""Noise-contrastive estimation (Gutmann and Hyvärinen, 2012)."""

import copy
import os
from collections.abc import Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..._core import thread_count
from ..._core.blas import serial_blas
from ...aliases import Data, MaybeNone
from ...data import Dataset, read_frames
from ...data.checks import (
    Seed,
    check_array,
    check_integer,
    check_number,
    check_positive,
    check_random_state,
    is_sparse,
)
from ...em.loop import Run
from ...em.progress import Progress
from ...em.stopping import LOOSEST, TIGHTEST
from ...estimator.base import Estimator, check_columns, columns_of
from ...exceptions import ConvergenceWarning, not_fitted, warn
from ...storage.files import Storable
from ...summary import Listing
from .assessment import Assessment, assess
from .default_noise import default_noise
from .densities import Density, Function, read_density
from .noise import Distribution, read_noise
from .points import Points, draw_points
from .regression import Regression, has_full_curvature, ignoring_overflow
from .solvers import Minibatch, Newton, QuasiNewton, Solver, remaining_gain
from .starts import balanced, check_gradient, imitating_noise, require_sound_start

PILOT_ROWS = 80  # for each coefficient, in the smallest sample that is fitted before the whole
LEAST_PILOT_ROWS = 2000
THINNING = 12
PILOT_ITERATIONS = 20


class NoiseContrastive(Estimator):
    """Noise-contrastive estimation of a density whose normalising constant is unknown.

    The log-density is ``log u(x) - log Z``. You supply log u as a function of P coefficients, and
    log Z is estimated as one more parameter, by a logistic regression of the data against random
    noise. Your functions receive a block of rows `X`, of shape (n, D), and may be called from
    several threads at once.

    Parameters
    ----------
    features : callable, optional
        For a log-linear density. ``features(X)`` returns a dense or sparse array of shape (n, P),
        and log u is ``features(X) @ coef``.
    log_density : callable, optional
        For any other density. ``log_density(X, coef)`` returns log u, of shape (n,).
    gradient : callable, optional
        Required with `log_density`. ``gradient(X, coef)`` returns the derivatives of log u with
        respect to `coef`, as a dense or sparse array of shape (n, P).
    coef_init : array-like of shape (P,), optional
        The initial coefficients. Required with `log_density`.
    log_base : callable, optional
        ``log_base(X)``, of shape (n,), is added to log u. Return -inf outside the support.
    noise : fastem model or SciPy distribution, optional
        The noise distribution. An unfitted model is first fitted to the data. By default, a small
        mixture is fitted.
    noise_ratio : float
        The number of noise rows to draw for each row of data. More give smaller standard errors.
    penalty : float
        The strength of an L2 penalty: ``0.5 * penalty * sum(coef ** 2)`` is subtracted from the
        objective.
    batch_size : int, optional
        If given, `log_density` is fitted by Adam, on this many rows of the data at a time.
        Otherwise Newton's method is used, or L-BFGS for over 500 coefficients.
    learning_rate : float
        Adam's initial step size, in the units of the coefficients. It is halved whenever an epoch
        lowers the objective.
    max_iter : int
        The maximum number of iterations, or of epochs for Adam.
    tol : float, optional
        Stop when a Newton step would raise the objective per row by less than this. By default,
        stop when it would raise the total by less than 1e-8 per parameter, or 0.05 with Adam.
    random_state : int, Generator or RandomState, optional
        The seed for the noise and the minibatches.
    n_threads, progress
        As for `GaussianMixture`.

    Attributes
    ----------
    coef_ : ndarray of shape (P,)
        The estimated coefficients.
    log_normalizer_ : float
        The estimate of log Z.
    covariance_ : ndarray of shape (P + 1, P + 1) or None
        The covariance of the estimates, with `log_normalizer_` last. None for over 500
        coefficients.
    standard_errors_ : ndarray of shape (P + 1,) or None
        The square roots of the diagonal of `covariance_`.
    noise_ : fastem model or SciPy distribution
        The noise that was used. In the default noise, a categorical column is coded by the rank of
        each value.
    overlap_ : float
        1 if the noise cannot be told from the data, and 0 if it always can.
    history_ : ndarray of shape (n_iter_ + 1,)
        The log-likelihood of the logistic regression, at the start and after each iteration.
    n_iter_ : int
        The number of iterations.
    converged_ : bool
        Whether the fit converged.

    References
    ----------
    Gutmann and Hyvärinen (2012). Noise-contrastive estimation of unnormalized statistical models,
    with applications to natural image statistics. Journal of Machine Learning Research.

    Examples
    --------
    The standard normal density has a coefficient of 1, and log Z = 0.92.

    >>> X = np.random.default_rng(0).normal(size=(5000, 1))
    >>> model = fastem.NoiseContrastive(lambda X: -(X**2) / 2, random_state=0).fit(X)
    >>> model.coef_.round(1), round(model.log_normalizer_, 1)
    (array([1.]), 0.9)
    """

    features: Function | None
    log_density: Function | None
    gradient: Function | None
    coef_init: ArrayLike | None
    log_base: Function | None
    noise: Distribution | None
    noise_ratio: float
    penalty: float
    batch_size: int | None
    learning_rate: float
    max_iter: int
    tol: float | None
    random_state: Seed
    progress: bool | None
    coef_: np.ndarray
    log_normalizer_: float
    covariance_: np.ndarray | MaybeNone
    standard_errors_: np.ndarray | MaybeNone
    noise_: Distribution | None
    overlap_: float
    history_: np.ndarray
    n_iter_: int
    converged_: bool

    def __init__(
        self,
        features: Function | None = None,
        *,
        log_density: Function | None = None,
        gradient: Function | None = None,
        coef_init: ArrayLike | None = None,
        log_base: Function | None = None,
        noise: Distribution | None = None,
        noise_ratio: float = 5.0,
        penalty: float = 0.0,
        batch_size: int | None = None,
        learning_rate: float = 0.02,
        max_iter: int = 1000,
        tol: float | None = None,
        random_state: Seed = None,
        n_threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self._keep_settings(locals())

    def _density(self) -> Density:
        return read_density(self.features, self.log_density, self.gradient, self.log_base)

    def _check_settings(self) -> None:
        for name in ("noise_ratio", "learning_rate"):
            check_positive(name, getattr(self, name))
        check_number("penalty", self.penalty)
        check_integer("max_iter", self.max_iter, 0)
        if self.tol is not None:
            check_number("tol", self.tol)
        for name in ("batch_size", "n_threads"):
            if getattr(self, name) is not None:
                check_integer(name, getattr(self, name), 1)
        if self.features is None and self.coef_init is None:
            raise ValueError("log_density needs coef_init, the coefficients to start from.")
        if self.features is not None and self.batch_size is not None:
            raise ValueError("batch_size applies only to log_density. With features, leave it out.")

    # Estimation.

    def fit(self, X: Data, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Estimate the density.

        If the fit fails or is interrupted, the estimator is left unchanged.

        Parameters
        ----------
        X : array-like of shape (n, D)
            The rows, with no missing values.
        y : None
            Ignored. It is accepted for compatibility with scikit-learn.
        sample_weight : array-like of shape (n,), optional
            How many times each row counts.

        Returns
        -------
        self
            The fitted estimator.
        """
        density = self._density()
        self._check_settings()
        data, rng = _read_rows(X, sample_weight), check_random_state(self.random_state)
        counted = data if data.weights is None else data.take(np.flatnonzero(data.weights))
        if self.noise is None:
            noise = default_noise(counted, rng)
        else:
            noise = read_noise(self.noise, counted, rng)
        n_threads = thread_count()
        with serial_blas, ThreadPoolExecutor(n_threads) as threads:
            pool = threads if n_threads > 1 else None
            sides = draw_points(density, counted, noise, self.noise_ratio, rng, pool)
            regression, coef = self._regression(density, *sides, pool)
            run = self._solve(regression, coef, rng)
            assessment = assess(regression, run, self.noise_ratio * data.total_weight)
            if not run.converged and self.tol != 0:
                warn(
                    f"The fit did not converge in {len(run.history) - 1} iterations: about "
                    f"{remaining_gain(run.statistics):.3g} nats remain to be gained. "
                    "Raise max_iter.",
                    ConvergenceWarning,
                )
            estimate = _estimate(run.origin.parameters, regression.centre, assessment)
        record = {"history_": np.array(run.history), "n_iter_": len(run.history) - 1}
        record |= {"noise_": noise.source, "converged_": run.converged}
        return self._publish(estimate | columns_of(data) | record)

    def _regression(
        self, density: Density, data: Points, noise: Points, pool: Executor | None
    ) -> tuple[Regression, np.ndarray]:
        """Check the user's functions. Return the regression and the initial coefficients."""
        coef = None if self.coef_init is None else check_array("coef_init", self.coef_init, (None,))
        X = data.take(slice(None, None, 1 + len(data.X) // 256)).X
        with ignoring_overflow():
            if coef is not None and density.features is None:
                for side in (data, noise):
                    require_sound_start(density, side.take(slice(None)), coef)
            slopes = density.slopes(X, coef)
            density.require_finite(X, slopes)
        centre = None
        if density.features is not None and not is_sparse(slopes):
            centre = np.median(slopes, axis=0)  # unlike a mean, it leaves a constant exactly 0
        width = slopes.size // len(X)
        regression = Regression(density, data, noise, float(self.penalty), centre, width, pool)
        return regression, np.zeros(slopes.shape[1]) if coef is None else coef

    def _solve(self, regression: Regression, coef: np.ndarray, rng: np.random.Generator) -> Run:
        """Fit growing subsamples first, so that the full data need only the last few steps."""
        samples = [regression]
        while min(len(side.X) for side in (samples[0].data, samples[0].noise)) > (
            THINNING * max(LEAST_PILOT_ROWS, PILOT_ROWS * (len(coef) + 1))
        ):
            samples.insert(0, samples[0].thinned(THINNING))
        if regression.density.features is None:
            check_gradient(regression, coef, rng)
        if self.coef_init is None:
            parameters = imitating_noise(samples[0], len(coef))
        else:
            parameters = balanced(samples[0], coef)

        nats = len(parameters) * min(1.0, regression.data.weights.mean())
        solver: Solver = QuasiNewton(parameters)
        if has_full_curvature(parameters):
            solver = Newton(parameters)
        if self.batch_size is not None:
            solver = Minibatch(parameters, regression, self.batch_size, self.learning_rate, rng)
        elif self.max_iter:
            for sample in samples[:-1]:
                run = self._run(solver, sample, PILOT_ITERATIONS, LOOSEST * nats)
                if run.converged:
                    solver = type(solver)(run.origin.parameters)
        tol = nats * (TIGHTEST if self.batch_size is None else LOOSEST)
        if self.tol is not None:
            tol = self.tol * regression.data.weights.sum()
        return self._run(solver, regression, self.max_iter, tol)

    def _run(self, solver: Solver, regression: Regression, max_iter: int, tol: float) -> Run:
        """Run the loop until a Newton step would gain less than `tol`, or progress stops."""

        def observe(run: Run) -> bool:
            progress.iterated(run)
            is_stuck = run.history[-2:-1] == run.history[-1:]
            rounding = 16 * solver.rounding(regression, run.history[-1]) if is_stuck else 0
            run.converged = tol > 0 and remaining_gain(run.statistics) <= max(tol, rounding)
            return tol > 0 and is_stuck

        run = Run(solver, regression, accelerate=False)
        with Progress(type(self).__name__, self.progress, 0, None) as progress:
            run.iterate(max_iter + 1, 0, observe)
        return run

    # Inference.

    def score_samples(self, X: Data) -> np.ndarray:
        """Return each row's estimated log-density, which is log u minus `log_normalizer_`.

        Parameters
        ----------
        X
            As for `fit`.

        Returns
        -------
        ndarray of shape (n,)
        """
        return self._log_densities(_read_rows(X))

    def score(self, X: Data, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """Return the average of `score_samples`.

        Any error in the estimate of log Z shifts the score by the same amount.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.

        Returns
        -------
        float
        """
        data = _read_rows(X, sample_weight)
        weights = np.ones(len(data)) if data.weights is None else data.weights
        return float(
            np.average(np.where(weights > 0, self._log_densities(data), 0), weights=weights)
        )

    def _log_densities(self, data: Dataset) -> np.ndarray:
        if not self.__sklearn_is_fitted__():
            raise not_fitted(self)
        if lacking := [name for name in self._unsaved if getattr(self, name) is None]:
            raise ValueError(
                "A file holds no functions. Supply them again, with "
                f"set_params({', '.join(f'{name}=...' for name in lacking)})."
            )
        check_columns(self, vars(self), data)
        density, coef = self._density(), check_array("coef_", self.coef_, (None,))
        scores = np.empty(len(data))
        with serial_blas, ignoring_overflow():
            for rows in data.spans(min(len(coef), 1024)):
                X = np.array(data.X[rows])
                block = density.base(X)
                if (is_inside := block > -np.inf).any():
                    block = np.array(block)
                    block[is_inside] += density.values(X[is_inside], coef)
                scores[rows] = block
        if not (is_valid := scores < np.inf).all():
            raise ValueError(
                f"The log-density is NaN or +inf in row {is_valid.argmin()}. "
                "Check what your functions return for that row."
            )
        return scores - self.log_normalizer_

    def _facts(self) -> dict[str, object]:
        return {"overlap with the noise": f"{self.overlap_:.3g}"}

    def _tables(self, names: Sequence[str]) -> list[Listing]:
        columns = {"estimate": np.append(self.log_normalizer_, self.coef_)}
        if self.standard_errors_ is not None:
            columns["standard error"] = np.roll(self.standard_errors_, 1)
        return [Listing.of_vectors("coefficient", columns, ["log Z", *range(len(self.coef_))])]

    # Files, and scikit-learn's conventions.

    _unsaved: tuple[str, ...] = ()  # the functions that a loaded estimator once had

    def save(self, path: str | os.PathLike) -> None:
        """Save the estimator, without its functions or any SciPy noise.

        Files never contain code. After `fastem.load`, the estimates are available at once. To score
        rows, first supply the functions again with `set_params`.

        Parameters
        ----------
        path : str or path
            The file to write.
        """
        stored = copy.copy(self)
        given = [name for name in Density._fields if getattr(self, name) is not None]
        vars(stored).update(dict.fromkeys(given), _unsaved=tuple(sorted({*given, *self._unsaved})))
        for name in ("noise", "noise_"):
            if not isinstance(vars(self).get(name), Storable | None):
                setattr(stored, name, None)
        Storable.save(stored, path)

    def __sklearn_is_fitted__(self) -> bool:
        return "coef_" in vars(self)

    def __sklearn_clone__(self) -> Self:
        return self._unfitted()

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags  # only scikit-learn calls this

        return Tags(estimator_type="density_estimator", target_tags=TargetTags(required=False))


def _estimate(
    parameters: np.ndarray, centre: np.ndarray | None, assessment: Assessment
) -> dict[str, object]:
    """Return the attributes that hold the estimates and their errors."""
    # The intercept is the log-density at the centre, and log Z follows from it linearly.
    to_normalizer = np.append(np.zeros(len(parameters) - 1) if centre is None else centre, -1)
    errors = None
    if (covariance := assessment.covariance) is not None:
        covariance[-1] = to_normalizer @ covariance
        covariance[:, -1] = covariance @ to_normalizer
        is_undetermined = assessment.is_undetermined
        covariance[is_undetermined, is_undetermined] = np.inf
        if is_undetermined.any():  # then log Z is undetermined too
            covariance[-1, -1] = np.inf
        errors = np.sqrt(np.maximum(np.diag(covariance), 0))
    return {
        "coef_": parameters[:-1],
        "log_normalizer_": float(to_normalizer @ parameters),
        "overlap_": float(assessment.overlap),
        "covariance_": covariance,
        "standard_errors_": errors,
    }


def _read_rows(X: Data, sample_weight: ArrayLike | None = None) -> Dataset:
    data = read_frames(X, sample_weight=sample_weight)
    data.require_complete("NoiseContrastive")
    return data.replace(X=data.values(), dtype=np.float64)
