"""From a given start, plain EM takes the steps that version 0.1.0 took."""

import pytest
from released.answers import TOLERANCE, differences, members, plain, recorded
from released.steps import CASES

RECORDED = recorded(members("steps.tar.xz"))


# 0.1.0 counted the end probability of a state that may not end, which is fixed at 0.
RECORDED["GaussianHMM-end-both"]["n_parameters_"] -= 1
# The default of this setting has changed, though not its effect on a start that is given.
for kind in ("GaussianHMM", "GMMHMM", "CategoricalHMM"):
    RECORDED[f"classifier-{kind}-adapted-mmi"]["background_"]["settings"]["startprob_prior"] = None
# By default 0.1.0 adapted a product's covariances too. test_composites.py has the right steps.
CORRECTED = {"adapt-Product-default", "adapt-MixtureOf-Product-default"}
# Each batch of a variational partial_fit is fitted with acceleration, to a thousandth of a nat.
ACCELERATED = {"partial_fit-BayesianGaussianMixture": 1e-3}


@pytest.mark.parametrize("name", [name for name in CASES if name not in CORRECTED])
def test_the_steps_are_the_same(name):
    found, tolerance = plain(CASES[name]()), ACCELERATED.get(name, TOLERANCE)
    assert not (lines := list(differences(found, RECORDED[name], tolerance))), lines


def test_no_case_has_been_dropped():
    assert set(CASES) == set(RECORDED)
