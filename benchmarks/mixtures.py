"""One EM iteration of a Gaussian mixture, beside scikit-learn."""

import numpy as np
import sklearn.mixture

import fastem

from .harness import Row, check_agreement, our_iteration, peer_iteration
from .workloads import blobs, speech

# Covariance type, rows, columns, components, the centres' spread (None: speech), floors, goals.
ROWS = {
    "G1": ("diag", 102_400, 39, 256, None, (12, 10), (22, 18)),
    "G2": ("diag", 51_200, 60, 1024, None, (12, 10), (20, 15)),
    "G3": ("diag", 1_000_000, 2, 8, 3.0, (40, 30), (120, 80)),
    "G4": ("diag", 204_800, 16, 32, 0.5, (12, 10), (25, 16)),
    "G5": ("full", 102_400, 16, 32, 0.5, (20, 15), (45, 35)),
    "G6": ("full", 30_720, 60, 64, None, (12, 10), (22, 20)),
    "G7": ("full", 1_000_000, 2, 8, 3.0, (40, 30), (200, 100)),
    # Sizes that are no multiple of a tile, held to the floors of their neighbours.
    "G1-odd": ("diag", 99_991, 36, 251, None, (12, 10), (None, None)),
    "G3-odd": ("diag", 777_777, 3, 7, 3.0, (40, 30), (None, None)),
    "G4-odd": ("diag", 150_001, 17, 37, 0.5, (12, 10), (None, None)),
    "G5-odd": ("full", 90_001, 19, 29, 0.5, (20, 15), (None, None)),
    "G6-odd": ("full", 33_333, 51, 61, None, (12, 10), (None, None)),
    "G-tied": ("tied", 90_001, 19, 29, 0.5, (None, None), (None, None)),
    "G-spherical": ("spherical", 150_001, 17, 37, 0.5, (None, None), (None, None)),
}


def fitter(library, X, start, fit_arguments=None, **settings):
    """Return a function that fits `X` for some iterations from the start's parameters."""
    given = {
        f"{name}_init": getattr(start, f"{name}_") for name in ("weights", "means", "precisions")
    }
    if library is sklearn.mixture:
        given = {name: value.astype(X.dtype) for name, value in given.items()}
    settings |= {"covariance_type": start.covariance_type, "tol": 0, **given}
    return lambda n_iter: library.GaussianMixture(
        start.n_components, max_iter=n_iter, **settings
    ).fit(X, **fit_arguments or {})


def started(name):
    """Return a row's model after five iterations, and its data."""
    covariance_type, N, D, K, spread, *_ = ROWS[name]
    data = speech(N, D) if spread is None else blobs(N, D, K, spread)
    common = {"covariance_type": covariance_type, "tol": 0, "accelerate": False, "random_state": 0}
    return fastem.GaussianMixture(K, max_iter=5, init_params="kmeans", **common).fit(data), data


def run(name):
    covariance_type, N, D, K, _, floors, goals = ROWS[name]
    start, data = started(name)
    work = f"{covariance_type}, {N:,} x {D}, K {K}"
    for dtype, floor, goal in zip((np.float32, np.float64), floors, goals, strict=True):
        X = data.astype(dtype)
        ours = fitter(fastem, X, start, accelerate=False)
        theirs = fitter(sklearn.mixture, X, start, reg_covar=0)
        check_agreement(ours(2).means_, theirs(2).means_, X.std(axis=0), dtype)
        yield Row(
            name, work, dtype.__name__, our_iteration(ours), peer_iteration(theirs), floor, goal
        )
