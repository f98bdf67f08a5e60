"""Simulated mixtures and HMMs whose truth is known, each drawn from a seed."""

from dataclasses import dataclass

import numpy as np

MOST_WORK = 1.5e8  # rows x components x operations; it lets 300 problems run in minutes
CLUSTER_TRAITS = ("unequal", "rare", "noise columns", "elongated", "nested", "outliers", "ties")
REGIME_TRAITS = ("unequal", "rare", "noise columns", "long", "spreads", "ties")


@dataclass
class Problem:
    """Data, and the component or state behind each row. `lengths` is None for a mixture."""

    family: str  # "full", "diag", "symbols", "flags" or "counts"
    traits: tuple[str, ...]
    X: np.ndarray
    labels: np.ndarray
    lengths: np.ndarray | None = None

    @property
    def n_components(self):
        return int(self.labels.max()) + 1

    def __str__(self):
        kind = "mixture" if self.lengths is None else "HMM"
        shape = f"{len(self.X)} x {self.X.shape[1]}, K {self.n_components}"
        return ", ".join([f"{self.family} {kind}", shape, *self.traits])


def problem(seed):
    """Return a mixture for two seeds in three, and otherwise an HMM."""
    rng = np.random.default_rng([seed, 16])
    families = ["full"] * 4 + ["diag"] * 3 + ["symbols", "flags", "counts"]
    family = str(rng.choice(families))
    return (_hmm if seed % 3 == 2 else _mixture)(rng, family)


def _between(rng, low, high):
    return round(np.exp(rng.uniform(np.log(low), np.log(max(low, high)))))


def _shape(rng, family, most_components, most_columns, is_sequential):
    """Draw K, D, the fewest rows that identify a component, and N, within the limit on work."""
    while True:
        K, D = _between(rng, 2, most_components), _between(rng, 1, most_columns)
        least = 4 * D + 10 if family == "full" else 25
        N = _between(rng, max(100, 3 * K * least), 1e6)
        row = K * (D + 10 + (D * D / 4 if family == "full" else 0) + (K if is_sequential else 0))
        if N * row <= MOST_WORK and N * D <= 1e7:
            return K, D, least, N


def _traits(rng, known):
    return tuple(map(str, rng.choice(known, rng.integers(2, len(known) // 2 + 3), replace=False)))


def _shares(rng, K, traits):
    shares = 1 / np.arange(1, K + 1) ** 1.3 if "unequal" in traits else rng.uniform(1, 2, K)
    if "rare" in traits:
        shares[-1] = shares.sum() * 10 ** rng.uniform(-3.3, -2)
    return shares / shares.sum()


def _mixture(rng, family):
    is_gaussian = family in ("full", "diag")
    K, D, least, N = _shape(rng, family, *((200, 200) if is_gaussian else (20, 60)), False)
    traits = _traits(rng, CLUSTER_TRAITS if is_gaussian else CLUSTER_TRAITS[:3])
    sizes = least + rng.multinomial(N - K * least, _shares(rng, K, traits))
    labels = rng.permutation(np.repeat(np.arange(K), sizes))
    X = _rows(rng, family, labels, max(D, 1 if is_gaussian else 4), traits, rng.uniform(3, 9))
    return Problem(family, traits, X, labels)


def _hmm(rng, family):
    is_gaussian = family in ("full", "diag")
    K, D, least, N = _shape(rng, family, 30 if is_gaussian else 10, 40 if is_gaussian else 12, True)
    traits = _traits(rng, REGIME_TRAITS if is_gaussian else REGIME_TRAITS[:4])
    stay = _between(rng, 100, N / K / 2) if "long" in traits else _between(rng, 2, 100)
    stay = min(stay, N // (2 * K))
    visits = np.append(np.arange(K), rng.choice(K, N // stay - K, p=_shares(rng, K, traits)))
    stays = rng.geometric(1 / stay, len(visits))
    stays[:K] = np.maximum(stays[:K], least)  # every state is seen for long enough
    order = rng.permutation(len(visits))
    labels = np.repeat(visits[order], stays[order])
    n_sequences = min(rng.choice([1, 1, 10, 100]), len(labels) // 50)
    lengths = np.diff(np.linspace(0, len(labels), n_sequences + 1).astype(int))
    gap = rng.uniform(1.5 if stay > 20 else 3, 8)  # time tells apart states that overlap
    return Problem(family, traits, _rows(rng, family, labels, D, traits, gap), labels, lengths)


def _rows(rng, family, labels, D, traits, gap):
    """Draw a row for each label. Neighbouring Gaussians lie about `gap` deviations apart."""
    K, N = labels.max() + 1, len(labels)
    n_telling = _between(rng, 1, D / 3) if "noise columns" in traits else D
    telling = (np.arange(D) < n_telling) * np.arange(K)[:, None]  # the others are as component 0's
    columns = np.arange(D)
    if family == "symbols":
        tables = rng.dirichlet(np.full(rng.integers(3, 9), 0.7), (K, D))[telling, columns]
        edges = tables.cumsum(axis=2)[:, :, :-1]
        return np.column_stack([(rng.random((N, 1)) > edges[labels, j]).sum(1) for j in columns])
    if family == "flags":
        return 1 * (rng.random((N, D)) < rng.beta(0.5, 1, (K, D))[telling, columns][labels])
    if family == "counts":
        return rng.poisson(rng.lognormal(1, 1, (K, D))[telling, columns][labels])

    centres = np.zeros((K, D))
    centres[:, :n_telling] = _centres(rng, K, n_telling, gap)
    spreads = rng.lognormal(0, 0.7 if "spreads" in traits else 0.15, (K, 1)) * np.ones(D)
    if "elongated" in traits:
        spreads *= rng.lognormal(0, 0.8, (1 if rng.random() < 0.5 else K, D))
    if "nested" in traits:
        centres[-1] = centres[0] + spreads[0] * rng.normal(0, 0.7, D)
        spreads[-1] = spreads[0] * rng.uniform(0.08, 0.3)
    if "outliers" in traits:  # the last but one is a thin cloud over all the others
        centres[-2], spreads[-2] = centres.mean(axis=0), 3 * (1 + centres.std(axis=0))
    X = centres[labels] + spreads[labels] * rng.normal(size=(N, D))
    if family == "full" and rng.random() < 0.5:
        X = X @ np.linalg.qr(rng.normal(size=(D, D)))[0]
    if "ties" in traits:
        X = (X / min(0.5, spreads.min())).round()
    return X * 10 ** rng.uniform(-1, 2, D) if rng.random() < 0.3 else X


def _centres(rng, K, D, gap):
    """Return scattered points, of which the typical one is `gap` from its nearest neighbour."""
    cells = rng.choice(int(np.ceil((2 * K) ** (1 / D))), (20 * K, D))
    cells = rng.permutation(np.unique(cells, axis=0))[:K]
    points = np.resize(cells, (K, D)) + rng.uniform(-0.2, 0.2, (K, D))
    distances = np.linalg.norm(points[:, None] - points, axis=2) + np.diag(np.full(K, np.inf))
    return points * gap / np.median(distances.min(axis=1))
