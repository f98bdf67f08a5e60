"""Every EM model of the conformance suites, with its data whole and in batches."""

import copy

import numpy as np
from cases import CASES, LENGTH
from numpy.testing import assert_allclose
from subspace.test_subspace_conformance import CASES as SUBSPACE_CASES

from fastem import PLDA, Batch, TotalVariability
from fastem.estimator.attributes import arrays_in

NAMES = [*CASES, *SUBSPACE_CASES]


def problem(name, n_iter=4, poor=False, **settings):
    """Return an estimator, the arguments of its fit, and the same data as batches."""
    case = CASES.get(name) or SUBSPACE_CASES[name]
    X = case.data(600)
    if poor:
        model = case.poor_model(n_iter=n_iter) if name in CASES else case.poor(n_iter)
    else:
        model = case.new(n_iter)
    model.set_params(**settings)
    cuts = LENGTH * np.array([1, 2, 2, 7, 8])  # with an empty batch
    if isinstance(model, PLDA):
        order = np.random.default_rng(0).permutation(len(X))  # speakers span the batches
        X, speakers = X[order], np.char.add("s", case.arguments(X)[1][order].astype(str))
        pairs = zip(np.split(X, cuts), np.split(speakers, cuts), strict=True)
        return model, (X, speakers), [Batch(part, labels=own) for part, own in pairs]
    if isinstance(model, TotalVariability) or hasattr(model, "decode"):
        return model, case.arguments(X), [Batch(*case.arguments(p)) for p in np.split(X, cuts)]
    return model, (X,), [Batch(part) for part in np.split(X, cuts)]


def fitted(model, *data, **options):
    return copy.deepcopy(model).fit(*data, **options)


def assert_same_fit(found, expected, rtol=1e-7):
    assert_allclose(found.history_, expected.history_, rtol=rtol / 100)
    arrays = (arrays_in(vars(model), model._parameter_names) for model in (found, expected))
    for mine, theirs in zip(*arrays, strict=True):
        assert_allclose(mine, theirs, rtol=rtol, atol=rtol * abs(theirs).max())
