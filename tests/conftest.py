"""What all the tests share: a known random state, and idle threads that leave the cores free."""

import os

import numpy as np
import pytest


def pytest_configure(config):
    """Keep the idle threads of one worker from spinning on the cores of the others."""
    if config.getoption("numprocesses", None):  # the workers inherit this environment
        os.environ.update(OMP_WAIT_POLICY="passive", OPENBLAS_NUM_THREADS="1")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup():
    """A fit without a `random_state` draws on NumPy's global state, so each test starts alike."""
    np.random.seed(0)  # noqa: NPY002


pytest_runtest_call = pytest_runtest_setup  # again, as shared fixtures may or may not have drawn
