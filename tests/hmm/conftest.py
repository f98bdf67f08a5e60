import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """These passes are short, and on a busy machine threads would mostly wait for each other."""
    with threadpool_limits(1):
        yield
