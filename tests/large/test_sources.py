"""The kinds of source, what they may carry, and how they can go wrong."""

import subprocess
import sys
import threading
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from large_cases import assert_same_fit, fitted, problem
from numpy.testing import assert_allclose, assert_array_equal
from synthetic import state

import fastem
from fastem import PLDA, Batch, GaussianHMM, GaussianMixture, Source
from fastem.data import stream_frames
from fastem.data.checksums import Checksum
from fastem.subspace import baum_welch

RNG = np.random.default_rng(0)
X = RNG.normal(size=(6000, 3)) + 6 * np.repeat(np.eye(3), 2000, axis=0)  # sorted by cluster
PARTS = np.split(X, 12)


def mixture(**settings):
    quick = {"init_params": "kmeans", "max_iter": 3, "tol": 0, "random_state": 0}
    return GaussianMixture(3, **quick | settings)


def saved(folder, parts=PARTS):
    paths = [folder / f"{index}.npy" for index in range(len(parts))]
    for path, part in zip(paths, parts, strict=True):
        np.save(path, part)
    return paths


class Reiterable:
    def __iter__(self):
        return iter(PARTS)


def one_buffer():
    buffer = np.empty_like(PARTS[0])
    for part in PARTS:
        buffer[:] = part
        yield buffer


KINDS = {
    "paths": saved,
    "strings": lambda folder: list(map(str, saved(folder))),
    "one file": lambda folder: saved(folder, [X])[0],
    "by columns": lambda folder: saved(folder, [np.asfortranarray(X)]),
    "other byte order": lambda folder: saved(folder, [X.astype(">f8")]),
    "re-iterable": lambda _: Reiterable(),
    "function": lambda _: lambda: iter(PARTS),
    "a buffer that is reused": lambda _: one_buffer,
    "loader": lambda _: Source(range(12), PARTS.__getitem__),
    "loader of several": lambda _: Source([0, 4, 8], lambda i: iter(PARTS[i : i + 4])),
}


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_every_kind_of_source(kind, tmp_path, monkeypatch):
    monkeypatch.setattr("fastem.data.npy.WINDOW_BYTES", 20_000)
    found, expected = mixture().fit(source := kind(tmp_path)), mixture().fit(X)
    assert_same_fit(found, expected)
    assert_array_equal(found.variance_floor_, expected.variance_floor_)
    assert_array_equal(found.predict(source), expected.predict(X))
    assert_allclose(expected.score_samples(source), expected.score_samples(X))


def test_sorted_batches_do_not_fool_the_start(monkeypatch):
    monkeypatch.setattr("fastem.start.mixture.sample_size", lambda *_: 300)
    model = GaussianMixture(3, random_state=0).fit(Source(PARTS))
    assert_allclose(model.means_[model.means_.argmax(axis=0)], 6 * np.eye(3), atol=0.1)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 6000), max_size=8), st.lists(st.integers(0, 5999), max_size=30))
def test_any_rows_of_any_division(cuts, rows):
    frames = stream_frames(Source(np.split(X, sorted(cuts))))
    assert_array_equal(frames.values(rows), X[rows])
    assert frames.total(lambda piece: piece.X.sum()) == pytest.approx(X.sum())


def test_weights_and_labels_in_the_batches_or_beside_them():
    weights, labels = RNG.integers(0, 4, 6000) / 8, np.repeat([2, -1, 0, -1, -1, -1], 1000)
    weights[:500], weights[500:1000] = 0, 1
    batches = [
        Batch(
            part, sample_weight=None if own.all() else own, labels=known if known[0] >= 0 else None
        )
        for part, own, known in zip(PARTS, np.split(weights, 12), np.split(labels, 12), strict=True)
    ]
    expected = mixture().fit(X, sample_weight=weights, labels=labels)
    assert_same_fit(mixture().fit(batches), expected)
    assert expected.score(batches) == pytest.approx(expected.score(X, sample_weight=weights))
    assert_same_fit(mixture().fit(Source(PARTS), sample_weight=weights, labels=labels), expected)


@pytest.mark.parametrize("topology", ["ergodic", "left-to-right"])
def test_each_file_is_a_weighted_sequence(topology, tmp_path):
    parts, weights = [X[i::12, :1] for i in range(12)], np.arange(12.0)
    model = GaussianHMM(3, topology=topology, n_iter=2, tol=0, random_state=0)
    found = fitted(model, saved(tmp_path, parts), sample_weight=weights)
    assert_same_fit(found, fitted(model, parts, sample_weight=weights), 1e-5)
    assert_array_equal(found.predict(Source(parts)), found.predict(parts))


def test_float32_batches_that_lack_a_component_are_not_redone(monkeypatch):
    Z = RNG.normal(size=(6000, 3)).astype(np.float32) + 20 * np.repeat(
        np.eye(3, dtype="f"), 2000, 0
    )
    model, precisions = mixture().fit(Z), set()
    sum_up = type(model._model())._sum_up

    def noting(self, scorer, threshold):
        precisions.add(scorer.dtype)
        return sum_up(self, scorer, threshold)

    monkeypatch.setattr(type(model._model()), "_sum_up", noting)
    assert_allclose(model.accumulate(Source(np.split(Z, 12))).counts, 2000, rtol=1e-5)
    assert precisions == {np.float32}


def test_plda_transforms_the_batches_that_it_was_fitted_to():
    model, whole, batches = problem("PLDA", lda=3, normalize_length=True)
    assert_allclose(
        model.fit_transform(batches), fitted(model, *whole).transform(whole[0]), 0, 1e-8
    )


def test_selection_and_adaptation_take_a_source():
    model = GaussianMixture(init_params="kmeans", random_state=0)
    best = fastem.select(model, Source(PARTS), n_components=[1, 3]).best_estimator_
    assert best.n_components == 3
    assert_allclose(best.adapt(Source(PARTS[:5])).means_, best.adapt(X[:2500]).means_)


def test_the_next_batch_is_read_while_this_one_is_worked_on():
    read = [threading.Event() for _ in PARTS]
    frames = stream_frames(Source(range(12), lambda i: read[i].set() or PARTS[i]))
    for event in read:
        event.clear()
    following = iter(read[1:])
    assert all(frames.map(lambda _: next(following, read[0]).wait(60)))


def test_memory_does_not_grow_with_the_source():
    peaks = []
    for n in (20, 100):
        tracemalloc.start()
        mixture(max_iter=1).fit(Source(range(n), lambda _: X))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 80 * len(X)  # not even one byte for each further row


def test_fits_of_one_source_from_several_threads(tmp_path):
    names = ["GaussianMixture-full", "GaussianHMM-diag", "TotalVariability", "PLDA"]
    jobs = [(model, Source(batches)) for model, _, batches in map(problem, names)] * 2

    def fit(job, index):
        return state(fitted(*job, checkpoint=tmp_path / str(index)))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fit, jobs, range(8))) == [state(fitted(*job)) for job in jobs]


def used_up():
    batches = iter(PARTS)
    return lambda: batches


def growing():
    parts = PARTS[:6]
    return lambda: parts.append(PARTS[0]) or iter(parts)


def spoilt():
    part = X[:500].copy()

    def batches():
        yield from [*PARTS, part]
        part[7] = (part[7] + part[8]) / 2  # within the columns' ranges

    return batches


BAD = {
    "generator": (lambda: (part for part in PARTS), "only once.*partial_fit"),
    "used up": (used_up, "fewer when it was read again.*partial_fit"),
    "growing": (growing, "more when it was read again"),
    "shuffled": (lambda: lambda: iter(RNG.permutation(PARTS)), "turn off any shuffling"),
    "spoilt": (spoilt, "batch 12.*changed"),
    "empty": (lambda: Source([]), "no rows"),
    "one matrix": (lambda: Source(X), "was given one matrix"),
    "tuples": (lambda: Source([(X, None)]), "batch 0.*fastem.Batch"),
    "a path as data": (lambda: [Batch("a.npy")], "batch 0.*Load it"),
    "paths in an array": (lambda: np.array(["a.npy"]), "a list of .npy files"),
    "paths in a series": (lambda: pd.Series(["a.npy"]), "a list of .npy files"),
    "a plain list": (lambda: PARTS, r"fastem.Source\(X\)"),
    "an uneven list": (lambda: [X, X[1:]], r"fastem.Source\(X\)"),
    "columns": (lambda: Source([X, X[:, :2]]), "batch 1.*2 columns.*3"),
    "infinity": (lambda: Source([X, X + np.inf]), "batch 1.*infinity.*row 0"),
    "weights": (lambda: [Batch(X), Batch(X, sample_weight=[1])], "batch 1.*sample_weight"),
    "labels": (lambda: [Batch(X, labels=[1])], "batch 0.*labels"),
}


@pytest.mark.parametrize(("source", "message"), BAD.values(), ids=BAD)
def test_a_bad_source_is_refused_and_leaves_no_thread(source, message):
    model = mixture()
    with pytest.raises(ValueError, match=message):
        model.fit(source())
    assert state(model) == state(mixture())
    assert not [t for t in threading.enumerate() if t.name.startswith("fastem")]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(2, 3000), st.sampled_from(["f4", "f8", "i2"]), st.integers(0, 2), st.data())
def test_any_changed_value_or_moved_row_is_seen(n, dtype, layout, data):
    def laid_out(values):
        return [values, np.asfortranarray(values), values.repeat(2, axis=1)[:, ::2]][layout]

    matrix = np.arange(3 * n, dtype=dtype).reshape(n, 3)
    checksum, row = Checksum.of(laid_out(matrix)), data.draw(st.integers(1, n - 1))
    checksum.require(laid_out(matrix.copy()), True)
    changed, moved = matrix.copy(), matrix.copy()
    changed[row, 1] += 1
    moved[[row - 1, row]] = matrix[[row, row - 1]]
    for other in changed, moved:
        with pytest.raises(ValueError, match="changed"):
            checksum.require(laid_out(other), True)


def test_an_error_in_a_loader_names_its_item(tmp_path):
    with pytest.raises(KeyError, match=r"while loading '.*0\.npy'"):
        mixture().fit(Source(saved(tmp_path), lambda _: {}["features"]))


def test_an_interrupted_pass_does_not_read_on_to_the_end_of_a_piece(monkeypatch):
    stops, loaded, start = [], [], fastem.data.pieces._read_ahead

    def load(index):
        if stops and index >= 333:  # the second piece
            loaded.append(index)
            stops[0].wait(60)
        return X[index : index + 1]

    def interrupt(_):
        raise KeyboardInterrupt

    frames = stream_frames(Source(range(900), load))
    monkeypatch.setattr(
        "fastem.data.pieces._read_ahead",
        lambda read, chosen: start(lambda _, stop: stops.append(stop) or read(chosen, stop), None),
    )
    with pytest.raises(KeyboardInterrupt):
        frames.total(interrupt)
    assert loaded == [333]


def test_a_script_that_dies_of_a_bad_batch_prints_only_that():
    script = "import fastem; fastem.GaussianMixture().fit(fastem.Source([[[1]], [[1, 2]], [[1]]]))"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, check=False)
    assert run.stderr.count(b"Traceback") == 1


def test_selection_does_not_silence_other_threads():
    filters = []

    class Watched(GaussianMixture):
        def _plan(self, *arguments):
            filters.append(list(warnings.filters))
            return super()._plan(*arguments)

    fastem.select(Watched(init_params="kmeans", random_state=0), X[:200], n_components=[1])
    assert filters == [warnings.filters]


@pytest.mark.parametrize("name", ["GaussianHMM-diag", "TotalVariability"])
@pytest.mark.parametrize("holder", [pd.Series, lambda *given: pd.Series(*given).to_numpy()])
def test_sequences_in_a_series_or_an_array_of_objects(name, holder):
    model, (frames, _), _ = problem(name, poor=True)
    for parts in np.split(frames, 3), np.split(frames, [7, 100]):
        held = holder(parts, [5, 2, 0])
        assert model.score(held) == model.score(parts)
        assert model.score(Source([held])) == pytest.approx(model.score(parts))


def test_a_series_holds_sequences_or_rows_as_the_model_needs():
    series = pd.Series(X[:4, :].tolist(), index=[9, 8, 7, 6])  # as groupby(...).apply(list) gives
    gmm, hmm = mixture().fit(X), GaussianHMM(2, n_iter=1, tol=0).fit(X[:50, 0])
    assert gmm.score(series) == gmm.score(X[:4])
    assert hmm.score(series) == hmm.score(X[:4].ravel(), [3] * 4)
    hmm.startprob_, hmm.transmat_ = np.full(2, 0.5), np.full((2, 2), 0.5)  # allow any labels
    labels = pd.Series([[0, 0, 1]] * 4, series.index)
    assert_array_equal(hmm.predict(series, labels=labels), [0, 0, 1] * 4)


@pytest.mark.parametrize("is_kept", [False, True])
def test_an_extractor_takes_saved_statistics(is_kept, tmp_path, monkeypatch):
    monkeypatch.setattr("fastem.subspace.utterances.BLOCK", 4)
    monkeypatch.setattr("fastem.subspace.utterances.KEPT_VALUES", is_kept * 10**9)
    model, whole, batches = problem("TotalVariability", update_covariances=True)
    parts = [baum_welch(model.ubm, b.X, b.lengths) for b in batches if b.has_data]
    for index, part in enumerate(parts):
        part.save(tmp_path / f"{index}.npz")
    source, expected = Source(sorted(tmp_path.iterdir()), fastem.load), fitted(model, *whole)
    assert_same_fit(fitted(model, source), expected)
    listed = Source([[], parts[:2], *parts[2:]])
    assert_allclose(expected.transform(listed), expected.transform(*whole), 0, 1e-10)

    other = baum_welch(model.ubm, *whole)
    other.centres += 1
    for bad, message in [
        (Source([*parts, other]), "batch 5 differ.*the same UBM"),
        (Source([*parts, parts[0][:]]), "batch 5 differ.*second"),
        (Source([*parts, whole[0]]), "batch 5.*not both"),
        (Source([whole[0], *parts]), "batch 1"),
        ([Batch(parts[0], sample_weight=[2])], "no weights"),
        (lambda: parts.append(parts.pop(0)) or iter(parts), "changed"),
    ]:
        with pytest.raises(ValueError, match=message):
            expected.score(bad)


@pytest.mark.parametrize("size", [0, 50, 5000, 100_000])
def test_a_damaged_file_is_named(size, tmp_path, monkeypatch):
    monkeypatch.setattr("fastem.data.npy.WINDOW_BYTES", 20_000)
    paths = saved(tmp_path, [X, X])
    paths[1].write_bytes(paths[1].read_bytes()[:size])
    with pytest.raises(ValueError, match=r"1\.npy' is not a whole"):
        mixture().fit(paths)


def test_a_missing_speaker_among_strings_is_not_a_speaker_called_nan():
    names = [*"aabbcc", np.nan, np.nan]
    for data in [
        (X[:8], names),
        (Source([X[:8]]), names),
        ([Batch(X[:8], labels=names)],),
        ([Batch(X[:6], labels=names[:6]), Batch(X[6:8], labels=names[6:])],),
    ]:
        with pytest.raises(ValueError, match=r"speakers\[6\] is missing"):
            PLDA().fit(*data)


def test_what_goes_with_a_source_must_fit_it():
    with pytest.raises(ValueError, match="past the end of batch 0"):
        GaussianHMM().fit(Source(PARTS), [600] * 10)
    with pytest.raises(ValueError, match="no speakers for batch 1"):
        PLDA().fit([Batch(X, labels=np.arange(6000) // 3), Batch(X)])
    with pytest.raises(ValueError, match="of their own"):
        mixture().fit([Batch(X, sample_weight=np.ones(6000))], sample_weight=np.ones(6000))
    with pytest.raises(ValueError, match="needs its data in memory"):
        fastem.GenerativeClassifier(mixture()).fit(Source(PARTS), np.arange(6000) // 2000)
