"""scikit-learn's own checks of an estimator."""

import sklearn
from sklearn.utils.estimator_checks import check_estimator


def assert_passes_checks(estimator, more_than):
    results = check_estimator(estimator, on_skip=None, on_fail=None)
    if sklearn.__version__.startswith("1.6."):  # it ignores the tag that refuses sparse data
        results = [r for r in results if not r["check_name"].endswith("equivalence_on_sparse_data")]
    assert len(results) > more_than
    failures = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert not failures, failures
