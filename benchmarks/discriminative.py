"""MMI beside an ML pass, and noise-contrastive estimation beside logistic regression."""

import numpy as np
import scipy.linalg
from sklearn.linear_model import LogisticRegression

import fastem
from fastem.discriminative.classifier import bind
from fastem.discriminative.contrastive.noise import Noise
from fastem.discriminative.items import read_items
from fastem.discriminative.mmi import ConditionalModel, Labelled, default_scale

from .harness import Row, best_time, check_agreement
from .workloads import blobs, utterances

QUICK = {"init_params": "kmeans", "max_iter": 5, "random_state": 0}
WORD = {"topology": "left-to-right", "n_iter": 5}


def mmi_iteration(name, work, model, items, labels):
    """Time the two steps of an iteration against the E-steps of all the classes on all the data."""
    classifier = fastem.GenerativeClassifier(model).fit(items, labels)
    raw = read_items(items, None, None, isinstance(model, fastem.hmm.base.BaseHMM))
    models, arranged = bind(classifier.models_, raw)
    data, frames = Labelled(arranged, labels), arranged
    settings = {"scale": default_scale(models, data), "smoothing": classifier.smoothing}
    start = ConditionalModel(models=models, anchors=models, priors=classifier.priors_, **settings)
    ours = best_time(lambda: start.maximize(start.expect(data)).log_prior, 0.4)
    passes = best_time(lambda: [own.maximize(own.expect(frames)) for own in models], 0.4)
    return Row(name, f"MMI iteration, {work}", np.dtype(frames.dtype).name, ours, passes, 0.667)


def mmi(name):
    words, digits = utterances()
    for work, model in {
        "words, 4 diagonal": fastem.GaussianMixture(4, covariance_type="diag", **QUICK),
        "words, 37 diagonal": fastem.GaussianMixture(37, covariance_type="diag", **QUICK),
        "words, 3 full": fastem.GaussianMixture(3, **QUICK),
        "words, 5 states": fastem.GaussianHMM(5, **WORD),
        "words, 8 states x 4": fastem.GMMHMM(8, n_mix=4, **WORD),
    }.items():
        yield mmi_iteration(name, work, model, words, digits)
    rows = blobs(300_000, 11, 21, 1.0)
    labels = (rows[:, 0] + rows[:, 1] * rows[:, 2] > 0).astype(int)
    yield mmi_iteration(
        name, "rows, 2 classes, 7 full", fastem.GaussianMixture(7, **QUICK), rows, labels
    )


def log_linear(name, work, X, features, noise):
    """The peer takes no offset, so the noise's own log-density is the base measure."""
    ours = fastem.NoiseContrastive(
        features, log_base=noise.score_samples, noise=noise, noise_ratio=1, random_state=0
    )
    seconds = best_time(lambda: ours.fit(X), 1.5)
    drawing = best_time(lambda: noise.sample(len(X), np.random.default_rng(0)), 0)
    same_noise = Noise(noise, X.shape[1]).draw(len(X), np.random.default_rng(0), None)[0]
    table, labels, fits = features(np.vstack([same_noise, X])), np.repeat([0, 1], len(X)), {}
    for solver in ("lbfgs", "newton-cholesky"):
        theirs = LogisticRegression(C=np.inf, solver=solver, tol=1e-6, max_iter=1000)
        fits[best_time(lambda theirs=theirs: theirs.fit(table, labels), 0)] = solver
        check_agreement(ours.coef_, theirs.coef_[0], 5 * ours.standard_errors_[:-1], np.float32)
    work += f"; against {fits[min(fits)]} ({min(fits):.2f} s) and drawing its noise"
    return Row(name, work, "float64", seconds, min(fits) + drawing, 1)


def noise_contrastive(name):
    for n_rows, width in ((1_000_000, 50), (130_000, 117)):
        mixing = np.linalg.cholesky(scipy.linalg.toeplitz(0.5 ** np.arange(width)))
        X = np.random.default_rng(1).normal(0.1, 1, (n_rows, width)) @ mixing.T
        noise = fastem.GaussianMixture.from_parameters([1], [np.zeros(width)], [mixing @ mixing.T])
        yield log_linear(name, f"NCE, {n_rows:,} x {width} features", X, lambda X: X, noise)


ROWS = {"D1": mmi, "D2": noise_contrastive}


def run(name):
    return ROWS[name](name)
