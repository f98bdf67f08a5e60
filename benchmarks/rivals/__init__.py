"""One EM iteration beside the libraries that beat the base peers on some shapes.

None is a dependency, and one that is absent is skipped. To time them all:

    pip install torchgmm dynamax Cython setuptools
    apt install libarmadillo-dev  # or let ARMADILLO name the folder above its include/ and lib/
    python -m benchmarks '*-torchgmm' '*-armadillo' '*-dynamax'
    python -m benchmarks.sweep --rivals

Each has a module here, with the covariance `FORMS` for which it has EM, and a `fitter` whose
result runs some iterations from the start and returns the means.
"""

import importlib

import numpy as np

import fastem

from .. import hmms, mixtures
from ..harness import Row, best_time, check_agreement, our_iteration

MODELS = {"torchgmm": "GMM", "armadillo": "GMM", "dynamax": "HMM"}
BASE_ROWS = {"GMM": [f"G{n}" for n in range(1, 8)], "HMM": [f"H{n}" for n in range(1, 6)]}
ROWS = [f"{row}-{rival}" for rival, model in MODELS.items() for row in BASE_ROWS[model]]
GOAL = 10


def load(name):
    """Return a rival's module; raise ModuleNotFoundError if its library is not installed."""
    return importlib.import_module(f".{name}", __package__)


def mixture_fitters(rival, X, start):
    """Return our fit and the rival's."""
    return mixtures.fitter(fastem, X, start, accelerate=False), rival.fitter(X, start)


def hmm_fitters(rival, X, n_sequences, start, form="diag"):
    """Return our fit and the rival's, of sequences of one length: it takes no ragged ones."""
    n_sequences = max(1, n_sequences - n_sequences % 2)  # so that they divide between cores
    lengths = np.full(n_sequences, len(X) // n_sequences)
    X, settings = X[: lengths.sum()], {"covariance_type": form, "accelerate": False}
    return (
        hmms.fitter(fastem.GaussianHMM, X, lengths, start, **settings),
        rival.fitter(X.reshape(n_sequences, -1, X.shape[1]), start, form),
    )


def rival_iteration(ours, theirs, scale, dtype, seconds=0.7):
    """Check an iteration, which also compiles it, and time it less a fit of no iterations."""
    check_agreement(ours(1).means_, theirs(1), scale, dtype)
    return best_time(lambda: theirs(1), seconds) - best_time(lambda: theirs(0), 0.02)


def run(name):
    row, library = name.split("-")
    try:
        rival = load(library)
    except ModuleNotFoundError as error:
        yield f"| {name} | skipped: {error} |" + " |" * 7
        return
    if MODELS[library] == "GMM":
        start, data = mixtures.started(row)
        fitters, problem = mixture_fitters, (start,)
    else:
        data, lengths, start = hmms.gaussian_problem(row)
        fitters, problem = hmm_fitters, (len(lengths), start)
    for dtype in np.float32, np.float64:
        ours, theirs = fitters(rival, data.astype(dtype), *problem)
        times = our_iteration(ours), rival_iteration(ours, theirs, data.std(axis=0), dtype)
        yield Row(name, f"as {row}", dtype.__name__, *times, goal=GOAL)
