"""A fit without a `random_state` draws on NumPy's global state, so each test starts from one."""

import numpy as np
import pytest


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup():
    np.random.seed(0)  # noqa: NPY002


pytest_runtest_call = pytest_runtest_setup  # again, as shared fixtures may or may not have drawn
