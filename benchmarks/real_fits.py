"""Whole default fits on real data. Of several seeds, fastem's slowest counts."""

import time

import hmmlearn.hmm
import numpy as np
import sklearn.datasets
import sklearn.mixture

import fastem

from . import real_data
from .harness import Row, best_time
from .workloads import blobs

SEEDS = range(3)


def timed(fit, *arguments):
    started = time.perf_counter()
    return fit(*arguments), time.perf_counter() - started


def default_fits(name, work, peer, ours, data, held_out=None, **targets):
    """Yield a row for each type of the data. `peer` and `ours` make a model from a seed."""
    X, *rest = data

    def score(model):
        scored = (held_out,) if held_out is not None else data
        return model.score(*scored) / (len(X) if isinstance(model, HMMS) else 1)

    theirs, their_time = timed(peer(0).fit, *data)
    for dtype in targets.pop("dtypes", [X.dtype]):
        fits = [timed(ours(seed).fit, X.astype(dtype), *rest) for seed in SEEDS]
        scores, times = [score(model) for model, _ in fits], [seconds for _, seconds in fits]
        described = (
            f"{work}, {len(X):,} x {X.shape[1]}; at best {min(times):.3g} s; scores "
            f"{min(scores):.3f} to {max(scores):.3f}, and the peer's {score(theirs):.3f}"
        )
        yield Row(name, described, np.dtype(dtype).name, max(times), their_time, **targets)


HMMS = fastem.GaussianHMM, hmmlearn.hmm.GaussianHMM


def mixtures(n_components, form):
    return [
        lambda seed, kind=kind: kind(n_components, covariance_type=form, random_state=seed)
        for kind in (sklearn.mixture.GaussianMixture, fastem.GaussianMixture)
    ]


def speech(name):
    X, held_out = real_data.an4()
    options = {"dtypes": [np.float32, np.float64], "floor": 20, "goal": 40}
    return default_fits(name, "AN4, diag, K 256", *mixtures(256, "diag"), [X], held_out, **options)


def digits(name):
    X = real_data.arabic_digits()[:100_000]
    return default_fits(name, "Arabic digits, full, K 32", *mixtures(32, "full"), [X])


def patches(name):
    X = real_data.patches(50_000).astype(float)[:, 1:]  # the columns add up to 0
    return default_fits(name, "Image patches, full, K 16", *mixtures(16, "full"), [X])


def colours(name):
    X = sklearn.datasets.load_sample_image("china.jpg").reshape(-1, 3).astype(float)
    return default_fits(name, "A photograph's colours, full, K 16", *mixtures(16, "full"), [X])


def speech_states(name):
    def peer(seed):  # its default of 10 iterations stops far short
        return hmmlearn.hmm.GaussianHMM(
            16, n_iter=1000, tol=1e-3 * len(X), implementation="scaling", random_state=seed
        )

    def ours(seed):
        return fastem.GaussianHMM(16, random_state=seed)

    X = real_data.an4()[0][:100_000].astype(float)
    return default_fits(name, "AN4, an HMM of 16 states", peer, ours, [X])


def few_components(name):
    """The search is most of these fits, as a pass takes a few milliseconds."""
    X = real_data.an4()[0].astype(float)
    for n, D, K, form in (
        (250_000, 13, 8, "full"),
        (100_000, 13, 32, "diag"),
        (20_000, 5, 5, "full"),
    ):
        rows = np.ascontiguousarray(X[:n, :D])
        yield from default_fits(name, f"AN4, {form}, K {K}", *mixtures(K, form), [rows])


def simulated(name):
    """Of eight clusters, two overlap heavily, so that small samples leave the optimum in doubt."""
    for n in 5000, 50_000, 500_000:
        X = blobs(n, 8, 8, 1.5)
        yield from default_fits(name, "Simulated clusters, full, K 8", *mixtures(8, "full"), [X])


def batches(name):
    X = real_data.an4()[0]
    model = fastem.GaussianMixture(256, covariance_type="diag", random_state=0).fit(X)
    parts = np.array_split(X[np.random.default_rng(0).permutation(len(X))], 12)

    def step(rows):
        fastem.GaussianMixture.from_parameters(
            model.weights_, model.means_, model.covariances_, "diag"
        ).update(model.accumulate(rows))

    times = best_time(lambda: [step(part) for part in parts], 2), best_time(lambda: step(X), 2)
    work = "E- and M-steps on J1's data in 12 batches, against one pass"
    yield Row(name, work, "float32", *times, floor=1 / 1.5, goal=1 / 1.2)


def many_rows(name):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((10_000_000, 10), np.float32)
    X += rng.normal(0, 1.2, (40, 10)).astype(np.float32)[rng.integers(40, size=len(X))]
    fits = [timed(mixtures(40, "diag")[1](seed).fit, X) for seed in SEEDS]
    times = max(seconds for _, seconds in fits), best_time(lambda: fits[0][0].accumulate(X), 2)
    work = "default fit, 10,000,000 x 10, diag, K 40, against one pass"
    yield Row(name, work, "float32", *times, floor=1 / 8, goal=1 / 4)


ROWS = {
    "J1": speech,
    "J3": batches,
    "J4": many_rows,
    "R1": digits,
    "R2": patches,
    "R3": colours,
    "R4": speech_states,
    "R5": few_components,
    "J10": simulated,
}


def run(name):
    return ROWS[name](name)
