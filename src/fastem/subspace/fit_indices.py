"""How well a factor analysis accounts for the covariances."""

from typing import NamedTuple

import numpy as np
import scipy

from ..aliases import CovarianceType
from ..data import Dataset
from ..estimator.fit import fit
from ..exceptions import concerning
from ..mixture import GaussianMixture
from .factor_model import FactorModel
from .rows import PooledRows


class FitIndices(NamedTuple):
    """The test of a factor analysis, and two measures of its misfit.

    Attributes
    ----------
    chi_square : float
        The likelihood-ratio statistic against an unrestricted covariance, with Bartlett's
        correction.
    dof : int
        Its degrees of freedom. If there are 0, the next three fields are NaN.
    p_value : float
        A small value suggests that more factors are needed.
    rmsea : float
        The root mean square error of approximation (Steiger and Lind, 1980); 0 is best.
    tli : float
        Tucker and Lewis's (1973) index: 0 for independent columns, and about 1 for a true model.
    """

    chi_square: float
    dof: int
    p_value: float
    rmsea: float
    tli: float


def fit_indices(model: FactorModel, rows: PooledRows) -> FitIndices:
    """Compare the model with the saturated one, and with the one of independent columns."""
    data, D, R = rows.frames, model.n_features, model.n_components
    n, dof = data.total_weight / data.nat, max(0, D * (D + 3) // 2 - model.n_parameters)
    saturated = _best_log_likelihood("full", data)
    lost = max(0, saturated - model.expect(rows).log_likelihood)
    rows_left = n - 1 - (2 * D + 5) / 6
    if rows_left <= 2 * R / 3:
        raise ValueError(
            f"{n:g} rows are too few to test {R} factors of {D} columns. "
            "Use more rows, or fewer columns."
        )
    chi_square = float((rows_left - 2 * R / 3) * 2 * lost / data.total_weight)
    if not dof or D == 1:
        return FitIndices(chi_square, dof, np.nan, np.nan, np.nan)
    null = rows_left * 2 * (saturated - _best_log_likelihood("diag", data)) / data.total_weight
    ratio, null_ratio = chi_square / dof, null / (D * (D - 1) / 2)
    return FitIndices(
        chi_square,
        dof,
        float(scipy.special.chdtrc(dof, chi_square)),
        float(np.sqrt(max(ratio - 1, 0) / (n - 1))),
        float((null_ratio - ratio) / (null_ratio - 1)),
    )


def _best_log_likelihood(form: CovarianceType, data: Dataset) -> float:
    """Return the best log-likelihood of one Gaussian. A mixture's fit handles missing values."""
    with concerning("the model to compare with", quiet=True):
        fitted = fit(GaussianMixture(covariance_type=form, random_state=0), data)
    model = fitted._model()
    if model.emission._collapse(fitted.statistics_.emission) is not None:
        raise ValueError(
            "The covariance of X is singular, so the test is undefined. It needs more rows than "
            "columns, and no column that is constant or a linear combination of others."
        )
    return model.log_likelihood(data)
