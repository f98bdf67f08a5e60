"""How near the kernels come to the machine's matrix-product rate, and how they scale.

python -m benchmarks.scaling
"""

import warnings
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

import fastem

from . import hmms, mixtures
from .harness import best_time


def product_rate(dtype):
    """Return the flops per second of a large matrix product."""
    A = np.random.default_rng(0).random((2000, 2000)).astype(dtype)
    return 2 * len(A) ** 3 / best_time(lambda: A @ A)


def mixture_row(name):
    """Return a model, its data, the arguments after them, and the flops that scoring takes."""
    model, X = mixtures.started(name)
    K, D = model.means_.shape
    flops = 4 * D if model.covariance_type == "diag" else D * (D + 3)
    return model, X, [], len(X) * K * flops


def hmm_row(name):
    """The flops are those of scoring, both recursions and the transition counts."""
    X, lengths, start = hmms.gaussian_problem(name)
    K, D = start["means_"].shape
    model = hmms.fitter(fastem.GaussianHMM, X, lengths, start)(0)
    return model, X, [lengths], len(X) * K * (4 * D + 6 * K)


def main():
    warnings.simplefilter("ignore")
    rates = {dtype: product_rate(dtype) for dtype in (np.float32, np.float64)}
    print("Matrix products, GFLOP/s:", *(f"{rate / 1e9:.0f}" for rate in rates.values()))
    print("\n| Row | Type | E-step, ms | Of the product rate | Two threads | 10x the frames |")
    print("|---" * 6 + "|")
    for name in ["G1", "G2", "G3", "G4", "G5", "G6", "G7", "H1", "H2", "H3", "H4", "H5"]:
        model, data, lengths, flops = (mixture_row if name[0] == "G" else hmm_row)(name)
        for dtype, rate in rates.items():
            X = data.astype(dtype)
            e_step = partial(model.accumulate, X, *lengths)
            seconds = best_time(e_step, 0.3)
            with threadpool_limits(1):
                alone = best_time(e_step, 0.3)
            more = np.tile(X, (10, 1)), *(np.tile(each, 10) for each in lengths)
            longer = best_time(partial(model.accumulate, *more), 0.5)
            print(
                f"| {name} | {dtype.__name__} | {seconds * 1e3:.3g} | {flops / seconds / rate:.0%} "
                f"| {alone / seconds:.2f}x | {longer / seconds:.1f}x |",
                flush=True,
            )


if __name__ == "__main__":
    main()
