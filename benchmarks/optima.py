"""How good, and how quick, default fits are beside scikit-learn's with ``n_init=10``.

    python -m benchmarks.optima [first seed] [number of simulated data sets]

The search's effort was chosen on the real data sets and the seeds below 2000.
"""

import sys
import warnings

import numpy as np
import sklearn.datasets
import sklearn.mixture
import statsmodels.datasets

import fastem

from .harness import best_time

FORMS = ("full", "diag", "tied", "spherical")


def simulated(seed):
    """Return a description, data, a number of components and a form, all drawn at random."""
    rng = np.random.default_rng(seed)
    D, K = rng.choice([1, 2, 2, 3, 5, 8, 16, 30]), rng.choice([2, 3, 3, 4, 5, 6, 8, 12, 20])
    N = int(max(10 ** rng.uniform(2.2, 4.3), 6 * K * (D + 3)))
    sizes = rng.multinomial(N - K * (2 * D + 4), rng.dirichlet(np.full(K, rng.choice([1, 5]))))
    spread = rng.choice([1.5, 3, 6]) * K ** (1 / D) / D**0.25
    style = rng.choice(["round", "stretched", "stretched", "heavy-tailed", "skewed"])
    clusters = []
    for size in sizes + 2 * D + 4:
        points = rng.normal(size=(size, D))
        if style == "heavy-tailed":
            points /= np.sqrt(rng.chisquare(5, (size, 1)) / 5)
        if style == "skewed":
            points = rng.standard_gamma(2, (size, D)) / 1.4
        if style != "round":
            points = points * rng.lognormal(0, 0.6, D) @ np.linalg.qr(rng.normal(size=(D, D)))[0]
        clusters.append(points * rng.lognormal(0, 0.3) + rng.normal(0, spread, D))
    X = rng.permutation(np.vstack(clusters))
    if rng.random() < 0.3:
        X *= 10 ** rng.uniform(-1, 2, D)
    n_components = int(max(2, K + rng.choice([0, 0, 0, -1, 2])))
    return f"{style}, {K} clusters", X, n_components, FORMS[rng.choice([0, 0, 0, 1, 1, 2, 3])]


def real():
    """Yield real data sets that come with scikit-learn and statsmodels."""

    def table(name, *columns):
        frame = getattr(statsmodels.datasets, name).load_pandas().data
        return frame[list(columns)].dropna().to_numpy(float)

    wine, cancer = sklearn.datasets.load_wine().data, sklearn.datasets.load_breast_cancer().data
    digits = sklearn.datasets.load_digits().data
    axes = np.linalg.svd(digits - digits.mean(axis=0), full_matrices=False)[2]
    yield "wine", wine, 3, "full"
    yield "wine", wine, 4, "diag"
    yield "breast cancer", cancer[:, :10], 4, "full"
    yield "breast cancer", cancer, 3, "diag"
    yield "digits, 20 axes", digits @ axes[:20].T, 10, "full"
    yield "digits, 20 axes", digits @ axes[:20].T, 15, "tied"
    yield "diabetes", sklearn.datasets.load_diabetes(scaled=False).data[:, 2:7], 3, "tied"
    yield "Engel", table("engel", "income", "foodexp"), 3, "full"
    yield "US economy", table("macrodata", "infl", "unemp", "tbilrate"), 4, "full"
    yield "sunspots", table("sunspots", "SUNACTIVITY"), 3, "spherical"
    yield "carbon dioxide", table("co2", "co2"), 4, "diag"
    yield "schools", table("star98", "LOWINC", "PERASIAN", "PERBLACK", "PERHISP"), 4, "diag"


def timed_score(model, X):
    return best_time(lambda: model.fit(X), 0.1), model.score(X) * len(X)


def main(first=2000, count=40):
    warnings.simplefilter("ignore")
    print("| Data | Shape | Model | Gain, nats | Times faster |\n" + "|---" * 5 + "|")
    gains, ratios = [], []
    for name, X, K, form in [*real(), *map(simulated, range(first, first + count))]:
        settings = {"covariance_type": form, "random_state": 0}
        ours = timed_score(fastem.GaussianMixture(K, **settings), X)
        theirs = timed_score(sklearn.mixture.GaussianMixture(K, n_init=10, **settings), X)
        gains.append(ours[1] - theirs[1])
        ratios.append(theirs[0] / ours[0])
        print(
            f"| {name} | {X.shape} | {K} {form} | {gains[-1]:.3f} | {ratios[-1]:.1f} |", flush=True
        )
    print(
        f"\nNo lower (to 1e-6) on {np.sum(np.array(gains) > -1e-6)} of {len(gains)}. "
        f"Times faster: least {min(ratios):.1f}, median {np.median(ratios):.1f}."
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
