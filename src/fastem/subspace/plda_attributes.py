"""From a PLDA's public attributes to its model, and back."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._core.blas import serial_blas
from ..data.checks import check_array
from ..emissions import Gaussian
from ..estimator.attributes import N_FEATURES, Attribute, optional
from ..estimator.base import ABSENT
from ..parameters.constraints import POSITIVE
from ..parameters.covariances import FORMS
from .parameters import Subspace
from .plda_model import PLDAModel
from .preprocessing import Preprocessing

ATTRIBUTES = (
    Attribute("mean_", lambda m: m.subspace.noise.means[0].copy()),
    Attribute("speaker_loadings_", lambda m: m.subspace.loadings[0].copy()),
    Attribute("within_covariance_", lambda m: m.subspace.noise.covariances[0].copy()),
    Attribute("channel_loadings_", lambda m: m.channel.loadings[0].copy() if m.channel else ABSENT),
    Attribute(
        "noise_variance_", lambda m: m.channel.noise.covariances[0].copy() if m.channel else ABSENT
    ),
    optional("preprocessing_", lambda m: copy.deepcopy(m.preprocessing)),
    optional("prior_", lambda m: m.prior),
    optional("variance_floor_", lambda m: m.subspace.noise.floor),
    N_FEATURES,
)


@serial_blas
def read_model(
    given: Mapping[str, Any], rank: int | None, n_channels: int | None, settings: Mapping[str, Any]
) -> PLDAModel:
    """Check the attributes, and return their model."""
    loadings = check_array("speaker_loadings_", given["speaker_loadings_"], (None, rank))
    d, floor, channel = len(loadings), given.get("variance_floor_"), None
    if loadings.shape[1] > d:
        raise ValueError(f"speaker_loadings_ has more columns than rows: {loadings.shape}.")
    if n_channels is None:
        within = FORMS["tied"].expand("within_covariance_", given["within_covariance_"], 1, d)
    else:
        variances = check_array("noise_variance_", given["noise_variance_"], (d,))
        POSITIVE.check("noise_variance_", variances)
        axes = check_array("channel_loadings_", given["channel_loadings_"], (d, n_channels))
        rest = Gaussian("diag", means=np.zeros((1, d)), covariances=variances[None])
        channel = Subspace(axes[None], rest.with_floor(floor))
        within = channel.covariances()
    noise = Gaussian(means=check_array("mean_", given["mean_"], (d,))[None], covariances=within)
    return PLDAModel(
        subspace=Subspace(loadings[None], noise.with_floor(floor)),
        preprocessing=given.get("preprocessing_", Preprocessing()).checked(d),
        channel=channel,
        prior=given.get("prior_"),
        **settings,
    )
