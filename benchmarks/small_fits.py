"""Default fits with few rows, for each component (J7) or in all (J8). The worst seed counts."""

import numpy as np
import sklearn.mixture

import fastem

from .harness import SEEDS, Row, best_time, worst
from .real_data import whitened_digits

GAPS = 2, 4  # between the two means, in deviations: one hump, and two


def thin_components(name):
    X = whitened_digits()

    def row(seed):
        models = [lib.GaussianMixture(100, random_state=seed) for lib in (fastem, sklearn.mixture)]
        times = [best_time(lambda model=model: model.fit(X), 1) for model in models]
        if models[0].score(X) < models[1].score(X):
            raise AssertionError("fastem's score is the lower")
        work = f"default fit, whitened digits, {len(X)} x {X.shape[1]}, full, K 100"
        return Row(name, work, "float64", *times, floor=1, goal=3)

    yield worst(map(row, SEEDS))


def many_fits(name):
    for gap in GAPS:
        yield from map(worst, zip(*(_many_fits(name, gap, seed) for seed in SEEDS), strict=True))


def _many_fits(name, gap, seed):
    rng, fits = np.random.default_rng(seed), {}
    sets = rng.normal(size=(300, 200, 1)) + gap * (rng.random((300, 200, 1)) < 0.4)

    def loop(lib):
        return [lib.GaussianMixture(2, random_state=seed).fit(X) for X in sets]

    def timed(key, job):
        return best_time(lambda: fits.update({key: job()}))

    peer, alone = timed("peer", lambda: loop(sklearn.mixture)), timed("loop", lambda: loop(fastem))
    ours = fastem.GaussianMixture(2, random_state=seed)
    together = timed("many", lambda: fastem.fit_many(ours, sets))
    totals = {
        key: np.array([len(X) * fit.score(X) for fit, X in zip(own, sets, strict=True)])
        for key, own in fits.items()
    }
    # On a ridge, the two accelerators may part ways and end at different optima.
    for rival, allowed in ("peer", 0), ("loop", 0.01):
        if (share := np.mean(totals[rival] - totals["many"] > 0.1)) > allowed:
            raise AssertionError(f"{share:.1%} of fit_many's results are below the {rival}'s")
    work = f"300 default fits of 200 x 1, K 2, means {gap} deviations apart"
    yield Row(name, f"{work}: in a loop", "float64", alone, peer, floor=0.5, goal=1)
    yield Row(name, f"{work}: fit_many", "float64", together, peer, floor=5, goal=20)


ROWS = {"J7": thin_components, "J8": many_fits}


def run(name):
    return ROWS[name](name)
