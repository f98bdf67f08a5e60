"""Print how many plain EM iterations the minimum-divergence step saves."""

import copy
import warnings

import numpy as np

import fastem

from .workloads import factor_rows, speaker_vectors, spoken_sessions

MOST = 2000
CLOSE = 1e-4  # nats per row, frame or vector


def problems():
    """Yield a name, an estimator, its data, and the attribute that holds its loadings."""
    rows = factor_rows(2000, 100, 8)
    yield "Factor analysis, 2000 x 100, rank 8", fastem.FactorAnalysis(8), (rows,), "components_"
    utterances = spoken_sessions(200)
    ubm = fastem.GaussianMixture(16, covariance_type="diag", random_state=0)
    statistics = fastem.subspace.baum_welch(ubm.fit(np.vstack(utterances)), utterances)
    extractor = fastem.TotalVariability(ubm, 10, random_state=0)
    yield "i-vectors, 200 utterances, K 16, rank 10", extractor, (statistics,), "loadings_"
    data = speaker_vectors(1000, 30, 11, 9)
    yield "PLDA, 1000 speakers, D 30", fastem.PLDA(), data, "speaker_loadings_"


def iterations(start, data, target, **settings):
    model = copy.deepcopy(start).set_params(warm_start=True, max_iter=MOST, tol=0, **settings)
    history = model.fit(*data, callback=lambda iteration: iteration.objective >= target).history_
    return len(history) - 1 if history[-1] >= target else f"over {MOST}"


def main():
    warnings.simplefilter("ignore")
    print("| Model | Start | Optimum | Plain EM | Minimum divergence | Both it and acceleration |")
    print("|---" * 6 + "|")
    for name, estimator, data, loadings in problems():
        good = estimator.set_params(max_iter=0).fit(*data)
        poor, values = copy.deepcopy(good), getattr(good, loadings)
        setattr(poor, loadings, np.random.default_rng(0).normal(0, values.std() / 10, values.shape))
        for kind, start in ("default", good), ("poor", poor):
            best = copy.deepcopy(start).set_params(warm_start=True, max_iter=MOST).fit(*data)
            optimum = best.history_[-1] / best.statistics_.weight
            target = (optimum - CLOSE) * best.statistics_.weight
            counts = [
                iterations(start, data, target, minimum_divergence=steps > 0, accelerate=steps > 1)
                for steps in range(3)
            ]
            print(
                f"| {name} | {kind} | {optimum:.4f} | {' | '.join(map(str, counts))} |", flush=True
            )


if __name__ == "__main__":
    main()
