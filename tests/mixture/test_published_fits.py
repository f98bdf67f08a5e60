"""Default fits of classic data sets, against mclust 6.0.0, norm 1.0 and lavaan 0.6."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from shared_data import load_columns

from fastem import GaussianMixture

COLUMNS = {
    "faithful": ("eruptions", "waiting"),
    "iris": ("Sepal.Length", "Sepal.Width", "Petal.Length", "Petal.Width"),
    "diabetes": ("glucose", "insulin", "sspg"),
    "galaxies": ("velocity",),
    "airquality": ("Ozone", "Solar.R", "Wind", "Temp"),
}
MCLUST_NAMES = {"spherical": "VII", "diag": "VVI", "tied": "EEE", "full": "VVV"}


def load(name):
    return load_columns(f"{name}/{name}.csv", *COLUMNS[name]) / (1000 if name == "galaxies" else 1)


@pytest.mark.parametrize("K", [1, 2, 3])
@pytest.mark.parametrize("form", MCLUST_NAMES)
@pytest.mark.parametrize("name", ["faithful", "iris", "diabetes", "galaxies"])
def test_at_least_mclusts_likelihood(name, form, K):
    X = load(name)
    column = MCLUST_NAMES[form][: 1 if X.shape[1] == 1 else None]
    their_bic = -load_columns(f"{name}/mclust_bic.csv", column)[K - 1, 0]
    for seed in range(3):
        model = GaussianMixture(K, covariance_type=form, random_state=seed).fit(X)
        assert model.bic(X) < their_bic + 2e-3  # a BIC counts the log-likelihood twice
        assert K > 1 or model.bic(X) == pytest.approx(their_bic, abs=1e-5)


@pytest.mark.parametrize(
    ("name", "form", "K", "log_likelihood"),
    [
        ("faithful", "full", 2, -1130.263960),
        ("faithful", "tied", 3, -1126.315928),
        ("iris", "full", 3, -180.185477),
        ("diabetes", "full", 3, -2303.491843),
    ],
)
def test_optima_that_mclust_reaches_at_a_tolerance_of_1e_12(name, form, K, log_likelihood):
    X = load(name)
    model = GaussianMixture(K, covariance_type=form, random_state=0).fit(X)
    assert len(X) * model.score(X) == pytest.approx(log_likelihood, abs=1e-5)


def test_one_gaussian_with_missing_values():
    X = load("airquality")
    model = GaussianMixture().fit(X)
    assert len(X) * model.score(X) == pytest.approx(-2326.697383, abs=1e-6)
    assert_allclose(model.means_[0], [41.871173, 184.846806, 9.957516, 77.882353], rtol=1e-5)
    assert_allclose(
        model.covariances_[0][np.tril_indices(4)],
        [
            *[1044.018643],
            *[942.529842, 8090.701661],
            *[-64.635928, -17.335380, 12.330417],
            *[209.563503, 238.073311, -15.172318, 89.005767],
        ],
        rtol=1e-4,
    )
