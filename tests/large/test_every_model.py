"""Every EM model gives its in-memory result from batches, and resumes to the same bits."""

import copy

import pytest
from large_cases import NAMES, assert_same_fit, fitted, problem
from synthetic import state

import fastem

pytestmark = [
    pytest.mark.parametrize("name", NAMES),
    pytest.mark.filterwarnings("ignore::fastem.exceptions.DegenerateFitWarning"),
]


@pytest.mark.parametrize("poor", [False, True], ids=["default start", "given start"])
def test_batches_give_the_fit_in_memory(name, poor):
    model, whole, batches = problem(name, poor=poor)
    found, expected = fitted(model, batches), fitted(model, *whole)
    # A search that runs to an optimum settles it less finely than rounding.
    assert_same_fit(found, expected, 1e-7 if poor else 1e-4)
    assert expected.score(batches) == pytest.approx(expected.score(*whole), rel=1e-11)
    if hasattr(model, "elbo"):
        assert expected.elbo(batches) == pytest.approx(expected.elbo(*whole), rel=1e-11)


def test_a_job_array_gives_one_step(name, tmp_path):
    model, whole, batches = problem(name, 1, poor=True)
    model.save(tmp_path / "model")
    jobs = [batches] if isinstance(model, fastem.PLDA) else [batches[:3], batches[3:]]
    for index, job in enumerate(jobs):
        fastem.load(tmp_path / "model").accumulate(job).save(tmp_path / f"sums{index}")
    total = sum(fastem.load(path) for path in tmp_path.glob("sums*"))
    found = fastem.load(tmp_path / "model").update(total)
    expected = copy.deepcopy(model).update(model.accumulate(*whole))
    found.history_ = expected.history_ = []
    assert_same_fit(found, expected)
    with pytest.raises(ValueError, match="other parameters"):
        found.update(total)
    with pytest.raises(ValueError, match="other parameters"):
        found.accumulate(*whole) + total


def test_a_broken_fit_resumes_to_the_same_bits(name, tmp_path, monkeypatch):
    monkeypatch.setattr("fastem.em.checkpoint.PATIENCE", 0)
    monkeypatch.setattr("os.fsync", lambda _: None)
    model, whole, _ = problem(name, 16, poor=True)
    seen = []

    def crash(iteration):
        seen.append(iteration.number)
        if iteration.number in (1, 6, 13):
            raise KeyboardInterrupt

    for _ in range(3):
        with pytest.raises(KeyboardInterrupt):
            fitted(model, *whole, callback=crash, checkpoint=tmp_path / "state")
    found = fitted(model, *whole, callback=crash, checkpoint=tmp_path / "state")
    assert seen == list(range(1, 17))
    assert state(found) == state(fitted(model, *whole))
