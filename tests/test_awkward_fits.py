"""Random small fits to awkward data end in a finite model, or in an error that is meant for users.

To try more cases, run ``python tests/test_awkward_fits.py FIRST STOP``.
"""

import sys
import traceback
import warnings
from pathlib import Path

import numpy as np
import pytest

import fastem
from fastem import emissions as e
from fastem.exceptions import FitWarning

# The last three have huge multinomial counts, a variance that cancels, and extreme weights.
SEEDS = (*range(110), 234, 480, 754, 948, 1070, 1104, 1399, 3600, 4223)
FORMS = ("full", "diag", "tied", "spherical")


def pick(rng, *options):
    return options[rng.integers(len(options))]


def numbers(rng, n, D):
    X = rng.normal(size=(n, D)) + 5 * rng.integers(2, size=(n, 1))
    for _ in range(rng.integers(3)):
        row, column = rng.integers(n), rng.integers(D)
        match rng.integers(8):
            case 0:
                X = X.round()
            case 1:
                X[rng.random(n) < 0.6] = X[row]
            case 2:
                X[:, column] = X[row, column]
            case 3:
                X[:, column] = 2 * X[:, 0] + pick(rng, 0, 1e-9) * rng.normal(size=n)
            case 4:
                X[row, column] = pick(rng, 1e6, -1e9, 1e15, 1e30)
            case 5:
                X[:, column] *= pick(rng, 1e-30, 1e-8, 1e8, 1e30)
            case 6:
                X[:, column] += pick(rng, 1e6, 1e12)
            case 7:
                X = X.cumsum(axis=0)
    return X


def counts(rng, n, D):
    rates = pick(rng, 0.02, 2, 1e4, 1e9) * rng.gamma(1, size=(2, D))
    X = rng.poisson(rates[rng.integers(2, size=n)]).astype(float)
    X[rng.integers(n), rng.integers(D)] = pick(rng, 0, 1, 1e6, 1e12)
    return X


def family(rng, n, is_series):
    """Return a simple emission, and rows for it."""
    D, form = rng.integers(1, 5), pick(rng, *FORMS)
    match rng.integers(10 if is_series else 9):
        case 0:
            return e.Gaussian(form), numbers(rng, n, D)
        case 1:
            return e.StudentT(form), numbers(rng, n, D)
        case 2:
            return e.FactorAnalyser(int(rng.integers(1, D + 1))), numbers(rng, n, D + 1)
        case 3:
            return e.Gamma(), abs(numbers(rng, n, D)) + pick(rng, 1e-30, 1)
        case 4:
            return e.Poisson(), counts(rng, n, D)
        case 5:
            return e.Bernoulli(), 1.0 * (rng.random((n, D)) < rng.beta(0.3, 0.3, D))
        case 6:
            return e.Categorical(), rng.choice([0.0, 1, 2, 40], (n, D), p=rng.dirichlet([0.5] * 4))
        case 7:
            return e.Multinomial(), counts(rng, n, D + 1)
        case 8:
            size = int(rng.integers(1, 3))
            return e.LinearGaussian(size, covariance_type=form), numbers(rng, n, D + size)
    return e.Autoregressive(int(rng.integers(1, 3)), covariance_type=form), numbers(rng, n, D)


def problem(seed):
    """Return an estimator, its data, and the other arguments of its fit."""
    rng = np.random.default_rng(seed)
    n, K, is_series = pick(rng, 2, 3, 5, 8, 20, 60), int(rng.integers(1, 5)), rng.random() < 0.5
    emission, X = family(rng, n, is_series)
    has_whole_rows, K = isinstance(emission, e.Multinomial), min(K, n)
    if (shape := rng.random()) < 0.15:
        emission = e.MixtureOf(emission, 2)
    elif shape < 0.3:
        other, more = family(rng, n, is_series)
        D, X = X.shape[1], np.hstack([X, more])
        emission = e.Product([(emission, range(D)), (other, range(D, X.shape[1]))])
        has_whole_rows |= isinstance(other, e.Multinomial)
    if rng.random() < 0.3:
        X = np.where(rng.random((n, 1) if has_whole_rows else X.shape) < 0.25, np.nan, X)
    if rng.random() < 0.15 and np.nanmax(abs(X), initial=0) < 1e15:
        X = X.astype(np.float32)

    options = {}
    if is_series:
        structure = pick(
            rng,
            *[{}] * 3,
            {"stationary": True},
            {"end_probabilities": True},
            {"topology": "left-to-right"},
        )
        model = fastem.HMM(emission, K, random_state=seed, **structure)
        options["lengths"] = pick(rng, [n], [1, n - 1], [n // 2, n - n // 2])
    else:
        model = fastem.Mixture(emission, K, random_state=seed)
    if rng.random() < 0.3:
        weights = rng.choice([0, 1e-9, 0.5, 1, 3, 1e6], len(options.get("lengths", X)))
        options["sample_weight"] = np.r_[weights[:-1], 1]
    return model, X, options


def is_meant_for_users(error):
    """Return whether fastem itself raised the error, about the data and not its own workings."""
    last = traceback.extract_tb(error.__traceback__)[-1]
    is_ours = Path(fastem.__file__).parent in Path(last.filename).parents
    return (
        is_ours
        and last.line.startswith("raise")
        and not isinstance(error, np.linalg.LinAlgError | fastem.exceptions.ImpossibleDataError)
        and any(word in str(error) for word in ("X ", "row", "column", "frame", "sequence"))
    )


def check(seed):
    model, X, options = problem(seed)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", FitWarning)
        warnings.filterwarnings("error", ".*objective fell")
        try:
            model.fit(X, **options)
        except ValueError as error:
            if is_meant_for_users(error):
                return
            raise
        model.emission_ = model.emission_  # so that the parameters are checked as a user's are
        assert np.isfinite(model.history_).all()
        assert np.isfinite(model.score(X, **options))
        options.pop("sample_weight", None)
        np.testing.assert_allclose(model.predict_proba(X, **options).sum(axis=1), 1, rtol=1e-4)


@pytest.mark.parametrize("seed", SEEDS)
def test_an_awkward_fit(seed):
    check(seed)


if __name__ == "__main__":
    for seed in range(*map(int, sys.argv[1:])):
        try:
            check(seed)
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            where = f"{Path(place.filename).name}:{place.lineno}"
            print(seed, where, repr(error)[:90], problem(seed)[0], flush=True)
