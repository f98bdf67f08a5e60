"""One EM iteration on randomly drawn shapes, beside the base peer, worst ratios first.

The peers take neither weights nor missing values, so they get the plain data. With --rivals, a
shape is also short if torchgmm, Armadillo or dynamax is faster.
"""

import argparse
import logging
import warnings
from functools import partial
from typing import NamedTuple

import hmmlearn.hmm
import numpy as np
import sklearn.mixture

import fastem
from fastem._core import INSTRUCTION_SET

from . import hmms, mixtures, rivals
from .harness import check_agreement, our_iteration, peer_iteration

LONG = 0.05  # seconds of the peer's, from which the wanted ratio applies
WANTED = 8 if INSTRUCTION_SET == "avx512" else 5


class Shape(NamedTuple):
    model: str
    form: str
    N: int
    D: int
    K: int
    length: int  # the average, of ragged sequences
    dtype: str
    spread: str
    extra: str

    def __str__(self):
        ragged = f" in sequences of {self.length:,}" if self.model == "HMM" else ""
        words = f"{self.model} {self.form}", f"{self.N:,} x {self.D}{ragged}", f"K {self.K}"
        return ", ".join(filter(None, (*words, self.dtype, self.spread, self.extra)))

    @property
    def peer_seconds(self):
        """A rough guess, by which shapes that would take too long are left out."""
        matrix = self.D**2 / 40 + 3 * self.D if self.form in ("full", "tied") else self.D / 20
        chain = 3 * self.D + self.K / 2 + matrix + 1e4 / self.length if self.model == "HMM" else 0
        return 1e-9 * self.K * (self.N * (20 + matrix + chain) + 5 * matrix * self.D)


def draw_shape(rng, most_seconds):
    def size(low, high):
        return round(np.exp(rng.uniform(np.log(low), np.log(high))))

    while True:
        model, N = rng.choice(["GMM", "HMM"]), size(100, 1e7)
        form = rng.choice(["diag", "full", "tied", "spherical"], p=[0.45, 0.35, 0.1, 0.1])
        shape = Shape(
            *(str(model), str(form), N, size(0.7, 512), size(0.7, 4096), min(N, size(10, 1e5))),
            str(rng.choice(["float32", "float64"])),
            str(rng.choice(["overlapping", "separated"])),
            str(rng.choice(["", "weights", "missing"], p=[0.7, 0.15, 0.15])),
        )
        rows_needed = 10 * shape.K + (3 * shape.D * shape.K if form in ("full", "tied") else 0)
        if N >= rows_needed and shape.peer_seconds < most_seconds and N * shape.D < 5e7:
            return shape


def fitters(shape, rng):
    """Return our fit of the plain data, our fit of the shape's, the peer's, and a rival's maker."""
    N, D, K = shape.N, shape.D, shape.K
    means = rng.normal(size=(K, D)) * (2 if shape.spread == "overlapping" else 20) / np.sqrt(D)
    runs = np.cumsum(rng.random(N) < 0.2) if shape.model == "HMM" else np.arange(N)
    X = means[rng.permutation(runs[-1] + 1)[runs] % K] + rng.normal(size=(N, D))
    X = X.astype(shape.dtype)
    covariances = {
        "full": np.broadcast_to(np.eye(D), (K, D, D)),
        "tied": np.eye(D),
        "diag": np.ones((K, D)),
        "spherical": np.ones(K),
    }[shape.form]
    settings = {"covariance_type": shape.form}
    holed = X.copy() if shape.extra == "missing" else X
    if shape.extra == "missing":
        holed[rng.random(X.shape) < 0.05] = np.nan

    def weights(n):
        return {"sample_weight": rng.uniform(0.5, 2, n)} if shape.extra == "weights" else {}

    if shape.model == "GMM":
        start = fastem.GaussianMixture.from_parameters(
            np.full(K, 1 / K), means, covariances, **settings
        )
        ours = {"accelerate": False}
        return (
            mixtures.fitter(fastem, X, start, **ours),
            mixtures.fitter(fastem, holed, start, weights(N), **ours),
            mixtures.fitter(sklearn.mixture, X, start),
            partial(rivals.mixture_fitters, X=X, start=start),
        )
    cuts = rng.choice(np.arange(1, N), N // shape.length - 1, replace=False)
    lengths = np.diff(np.sort(cuts), prepend=0, append=N)
    start = {"means_": means, "covars_": covariances} | hmms.sticky_chain(K)
    ours = settings | {"accelerate": False}
    theirs = settings | {"implementation": "scaling" if D < 300 else "log"}  # or it underflows
    return (
        hmms.fitter(fastem.GaussianHMM, X, lengths, start, **ours),
        hmms.fitter(fastem.GaussianHMM, holed, lengths, start, weights(len(lengths)), **ours),
        hmms.fitter(hmmlearn.hmm.GaussianHMM, X, lengths, start, **theirs),
        partial(rivals.hmm_fitters, X=X, n_sequences=len(lengths), start=start, form=shape.form),
    )


def measure(shape, rng, libraries):
    """Return our seconds, the peer's, and by name those of the rivals that can do the shape."""
    plain, ours, theirs, rival_fitters = fitters(shape, rng)
    check_agreement(plain(1).means_, theirs(1).means_, 1, np.float32)
    times, others = (our_iteration(ours, 0.1), peer_iteration(theirs, 0.1)), {}
    for name, rival in libraries.items():
        if rivals.MODELS[name] == shape.model and shape.form in rival.FORMS:
            try:
                others[name] = rivals.rival_iteration(*rival_fitters(rival), 1, np.float32, 0.1)
            except (AssertionError, RuntimeError, ValueError) as error:
                print(f"Left out {name} on {shape}: {error}")
    return *times, others


def installed_rivals():
    for name in rivals.MODELS:
        try:
            yield name, rivals.load(name)
        except ModuleNotFoundError as error:
            print(f"Skipped {name}: {error}")


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("--shapes", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=0.5, help="for the peer's iteration")
    parser.add_argument("--rivals", action="store_true", help="time the other libraries too")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable()
    libraries = dict(installed_rivals()) if options.rivals else {}
    rows = []
    for number in range(options.shapes):
        rng = np.random.default_rng([options.seed, number])
        shape = draw_shape(rng, options.seconds)
        try:
            ours, theirs, others = measure(shape, rng, libraries)
        except ValueError as error:
            print(f"Left out {shape}: {error}")
            continue
        margin = min([theirs / (WANTED if theirs >= LONG else 1), *others.values()]) / ours
        beside = ", ".join(f"{name} {seconds / ours:.1f}x" for name, seconds in others.items())
        rows.append((margin, shape, beside, ours, theirs))
    header = "| Shape | fastem, ms | Peer, ms | Ratio | Rivals | |\n" + "|---" * 6 + "|"
    print(f"{INSTRUCTION_SET}\n\n{header}")
    for margin, shape, beside, ours, theirs in sorted(rows):
        times = f"{ours * 1e3:.3g} | {theirs * 1e3:.4g} | {theirs / ours:.1f}x"
        print(f"| {shape} | {times} | {beside} | {'short' if margin < 1 else ''} |")
    ratios = [theirs / ours for *_, ours, theirs in rows]
    print(f"\nMedian {np.median(ratios):.0f}x; {sum(row[0] < 1 for row in rows)} short")


if __name__ == "__main__":
    main()
