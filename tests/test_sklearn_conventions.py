"""scikit-learn's metadata routing and `set_output`, and the shapes of hmmlearn's priors."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from synthetic import blobs

import fastem

X, LABELS = blobs([[0, 0, 3], [7, 1, 0], [14, -1, 2]], 30)
WEIGHTS = 1.0 + 5 * (LABELS == 0)


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


def scaled(model):
    return make_pipeline(StandardScaler().set_fit_request(sample_weight=False), model)


def test_routing_changes_no_score(routing):
    pipeline = scaled(fastem.GenerativeClassifier(fastem.GaussianMixture()))
    # With routing on, scikit-learn 1.6.0 itself fails without params.
    found = cross_val_score(pipeline, X, LABELS, cv=2, error_score="raise", params={})
    with sklearn.config_context(enable_metadata_routing=False):
        assert_allclose(found, cross_val_score(pipeline, X, LABELS, cv=2))


def test_a_request_survives_copying_and_may_rename(routing, tmp_path):
    model = fastem.GaussianMixture().set_fit_request(sample_weight="counts").fit(X)
    model.save(tmp_path / "m.npz")
    expected = np.average(StandardScaler().fit_transform(X), 0, WEIGHTS)
    for twin in (clone(model), pickle.loads(pickle.dumps(model)), fastem.load(tmp_path / "m.npz")):
        assert_allclose(scaled(twin).fit(X, counts=WEIGHTS)[-1].means_[0], expected)
    clone(model).set_fit_request(sample_weight=False)
    assert model.get_metadata_routing().fit.requests["sample_weight"] == "counts"


def test_lengths_reach_a_classifier_of_sequences(routing):
    model = fastem.GenerativeClassifier(fastem.GaussianHMM(1))
    model.set_fit_request(lengths=True).set_predict_request(lengths=True)
    rows, lengths, y = X[np.argsort(LABELS)], [10] * 9, np.repeat([0, 1, 2], 3)
    assert (scaled(model).fit(rows, y, lengths=lengths).predict(rows, lengths=lengths) == y).all()


def test_metadata_are_never_dropped_silently(routing):
    model = fastem.GaussianMixture()
    with pytest.raises(UnsetMetadataPassedError, match=r"GaussianMixture\.set_fit_request"):
        scaled(model).fit(X, sample_weight=WEIGHTS)
    with pytest.raises(TypeError, match="not 'weights'"):
        model.set_fit_request(weights=True)
    with pytest.raises(ValueError, match="True, False, None or a name"):
        model.set_fit_request(sample_weight=WEIGHTS)


@pytest.mark.filterwarnings("ignore::fastem.exceptions.FitWarning")
@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("name", ["FactorAnalysis", "PLDA", "TotalVariability"])
def test_every_transformer_sets_its_output(name, library):
    frame_type, data = pytest.importorskip(library).DataFrame, pd.DataFrame(X).rename(lambda i: -i)
    if name == "TotalVariability":
        model = fastem.TotalVariability(fastem.GaussianMixture().fit(X), 2, random_state=0)
        data, y = pd.Series(np.split(X, 9), list("abcdefghi")), None
    elif name == "PLDA":
        model, y = fastem.PLDA(1, lda=2), LABELS
    else:
        model, y = fastem.FactorAnalysis(1), None
    expected = model.fit_transform(data, y)
    with sklearn.config_context(transform_output=library):
        assert isinstance(model.transform(data), frame_type)
    found = clone(make_pipeline(model).set_output(transform=library)).fit_transform(data, y)
    assert isinstance(found, frame_type)
    assert_allclose(found.to_numpy(), expected)
    assert list(found.columns) == [f"{name.lower()}{r}" for r in range(expected.shape[1])]
    assert library == "polars" or found.index.equals(data.index)


def stepped(kind, covariance_type, **priors):
    """Return a model with as many states as columns, after one iteration."""
    model = kind(3, covariance_type, init_params="", n_iter=1, **{"covars_prior": 0} | priors)
    model.startprob_, model.transmat_ = np.full(3, 1 / 3), np.full((3, 3), 1 / 3)
    model.means_, model.covars_ = X[[0, 40, 80]], np.full((3, 3), 9.0)
    return model.fit(X)


@pytest.mark.filterwarnings("ignore::fastem.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("covariance_type", ["diag", "spherical"])
@pytest.mark.parametrize("shape", [(3,), (3, 1)])
@pytest.mark.parametrize("name", ["covars_prior", "means_prior"])
def test_a_vector_prior_goes_by_column_as_in_hmmlearn(covariance_type, shape, name):
    priors = {name: np.reshape([1.0, 20, 300], shape), "means_weight": np.array([[1.0], [2], [3]])}
    theirs = stepped(pytest.importorskip("hmmlearn.hmm").GaussianHMM, covariance_type, **priors)
    ours = stepped(fastem.GaussianHMM, covariance_type, accelerate=False, **priors)
    assert_allclose(ours.means_, theirs.means_)
    assert_allclose(ours.covars_.diagonal(0, 1, 2), theirs._covars_)


def test_weights_by_column_are_not_taken_by_state():
    with pytest.raises(ValueError, match="means_weight must be the same for all columns"):
        stepped(fastem.GaussianHMM, "diag", means_weight=[1, 20, 300])
