"""Wide rows, rows of bits, and processes that share the cores."""

import os
import subprocess
import sys

import hmmlearn.hmm
import numpy as np

import fastem
from fastem.emissions import Bernoulli, FactorAnalyser

from .harness import SEEDS, Row, best_time, check_agreement, our_iteration, peer_iteration, worst
from .hmms import fitter
from .real_data import FOLDER


def factor_analysers(name, n=20_000, D=384, K=16, R=8):
    """The peer is the least that a pass could do with BLAS: project all rows, and sum them."""

    def row(dtype, seed):
        rng = np.random.default_rng(seed)
        truth = FactorAnalyser(
            R,
            means=rng.normal(size=(K, D)),
            loadings=rng.normal(0, 0.5, (K, D, R)),
            noise_variances=rng.uniform(0.5, 2, (K, D)),
        )
        model = fastem.Mixture.from_parameters(np.full(K, 1 / K), truth)
        X = model.sample(n, random_state=seed)[0].astype(dtype)
        full = fastem.GaussianMixture.from_parameters(
            model.weights_, truth.means, truth.covariances
        )
        check_agreement(model.score_samples(X[:99]), full.score_samples(X[:99]), 1, dtype)
        matrix = rng.normal(size=(D, K * (R + 2))).astype(dtype)
        times = best_time(lambda: model.accumulate(X)), best_time(lambda: X.T @ (X @ matrix))
        work = f"a pass of {K} factor analysers of rank {R}, {n:,} x {D}; two matrix products"
        return Row(name, work, dtype.__name__, *times, floor=1 / 4, goal=1 / 2)

    for dtype in np.float32, np.float64:
        yield worst(row(dtype, seed) for seed in SEEDS)


def chromatin(name, K=10):
    """The peer takes each row as one of 1024 symbols. Each start is a short fit to a stretch."""
    paths = sorted(FOLDER.glob("chromatin/*_binary.txt.gz"))
    cells = [np.loadtxt(path, np.uint8, skiprows=2) for path in paths]
    X, lengths = np.vstack(cells), [len(cell) for cell in cells]
    places = 2 ** np.arange(X.shape[1])
    symbols, patterns = (X @ places)[:, None], np.arange(2 * places[-1])[:, None] & places > 0

    def row(seed):
        rough = fastem.HMM(Bernoulli(), K, n_iter=15, random_state=seed).fit(X[:100_000])
        p = rough.emission_.probabilities[:, None]
        chain = {"startprob_": np.full(K, 1 / K), "transmat_": rough.transmat_}
        table = {"emissionprob_": np.where(patterns, p, 1 - p).prod(axis=2)}
        peer = hmmlearn.hmm.CategoricalHMM
        theirs = fitter(peer, symbols, lengths, chain | table, implementation="scaling")

        def model(K, **settings):
            return fastem.HMM(rough.emission_, K, accelerate=False, **settings)

        ours = fitter(model, X, lengths, chain)
        check_agreement(ours(1).transmat_, theirs(1).transmat_, 0.1, np.float64)
        work = f"Bernoulli HMM, chromatin marks, {len(X):,} x {X.shape[1]}, {K} states"
        return Row(name, work, "uint8", our_iteration(ours), peer_iteration(theirs), 15, 30)

    yield worst(map(row, SEEDS))


NEIGHBOUR = """
import sys, time, numpy as np, fastem
n_threads, seed = int(sys.argv[1]) or None, int(sys.argv[2])
rng = np.random.default_rng(seed)
X = rng.normal(0, 2, (8, 10))[rng.integers(8, size=20_000)] + rng.normal(size=(20_000, 10))
def fit():
    fastem.GaussianMixture(8, random_state=seed, n_threads=n_threads).fit(X)
    fastem.GaussianHMM(8, random_state=seed, n_threads=n_threads).fit(X)
fit()
print(flush=True)
sys.stdin.read()
started = time.perf_counter()
for _ in range(5):
    fit()
print(time.perf_counter() - started)
"""


def shared_cores(name):
    """The peer is the same work with n_threads=1."""
    n_processes = os.cpu_count() * 3 // 2

    def seconds(n_threads, seed):
        command = [sys.executable, "-c", NEIGHBOUR, str(n_threads), str(seed)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        processes = [subprocess.Popen(command, **pipes) for _ in range(n_processes)]
        for process in processes:
            process.stdout.readline()
        for process in processes:  # all are ready, and start together
            process.stdin.close()
        times = [float(process.stdout.read()) for process in processes]
        for process in processes:
            process.wait()
        return max(times)

    work = f"default fits in {n_processes} processes at once; the same with n_threads=1"
    yield worst(
        Row(name, work, "float64", seconds(0, seed), seconds(1, seed), 0.77, 0.91) for seed in SEEDS
    )


ROWS = {"J5": factor_analysers, "J6": chromatin, "J9": shared_cores}


def run(name):
    return ROWS[name](name)
