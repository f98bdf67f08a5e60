"""Factor analysis against scikit-learn; i-vectors and PLDA against Kaldi's programs."""

import itertools
import tempfile
from pathlib import Path

import numpy as np
import scipy.sparse
import sklearn.decomposition

import fastem
from fastem import io

from . import kaldi
from .harness import Row, best_time
from .workloads import factor_rows, speaker_vectors, spoken_sessions


def factor_analysis(name, folder):
    X = factor_rows(100_000, 200, 20)
    ours, theirs = fastem.FactorAnalysis(20), sklearn.decomposition.FactorAnalysis(20)
    times = best_time(lambda: ours.fit(X)), best_time(lambda: theirs.fit(X))
    scores = ours.score(X), theirs.score(X)
    if scores[0] < scores[1] - 1e-9:
        raise AssertionError(f"fastem's score is the lower: {scores}")
    work = f"factor analysis, 100,000 x 200, 20 factors; scores {scores[0]:.4f} and {scores[1]:.4f}"
    yield Row(name, work, "float64", *times, goal=100)


def pruned_posteriors(ubm, utterance):
    """Return what Kaldi's recipes train on: posteriors of at least 0.025, renormalised."""
    dense = ubm.predict_proba(utterance)
    dense[dense < np.minimum(0.025, dense.max(axis=1, keepdims=True))] = 0
    return scipy.sparse.csr_array(dense / dense.sum(axis=1, keepdims=True))


def keyed(items):
    return {f"u{index:07}": item for index, item in enumerate(items)}


def write_posteriors(path, matrices):
    import kaldi_native_io  # only the rows that have Kaldi need it

    with kaldi_native_io.PosteriorWriter(f"ark:{path}") as archive:
        for key, matrix in keyed(matrices).items():
            pairs = list(zip(matrix.indices.tolist(), matrix.data.tolist(), strict=True))
            archive.write(key, [pairs[a:b] for a, b in itertools.pairwise(matrix.indptr)])


def ivector_iteration(name, folder):
    utterances = spoken_sessions(1024)
    ubm = fastem.GaussianMixture(256, covariance_type="diag", max_iter=5, tol=0, random_state=0)
    ubm.fit(np.vstack(utterances[:400]))
    posteriors = [pruned_posteriors(ubm, utterance) for utterance in utterances]
    model = fastem.TotalVariability(ubm, 100, max_iter=1, tol=0).fit(utterances)
    ours = best_time(lambda: model.update(model.accumulate(utterances, posteriors=posteriors)), 1.5)

    io.write_gmm(folder / "diagonal", ubm)
    kaldi.run(folder, "gmm-global-to-fgmm diagonal ubm")
    kaldi.run(folder, "ivector-extractor-init --ivector-dim=100 --use-weights=false ubm 0.ie")
    for job in range(2):
        io.write_archive(folder / f"features{job}", keyed(utterances[job::2]))
        write_posteriors(folder / f"posteriors{job}", posteriors[job::2])

    def iterate():
        # Like fastem by default, it leaves the covariances as they are.
        accumulate = "ivector-extractor-acc-stats --update-variances=false --compute-auxf=false"
        kaldi.run(
            folder,
            *(f"{accumulate} 0.ie ark:features{j} ark:posteriors{j} sums{j}" for j in range(2)),
        )
        kaldi.run(folder, "ivector-extractor-sum-accs sums0 sums1 sums")
        kaldi.run(folder, "ivector-extractor-est --num-threads=2 0.ie sums 1.ie")

    n_frames = sum(map(len, utterances))
    work = f"i-vector iteration from posteriors, 1024 utterances ({n_frames:,} frames), rank 100"
    yield Row(name, work, "float32", ours, best_time(iterate), goal=10)


def train_in_kaldi(folder, X, speakers):
    """Write the data, and return the job that trains the file "plda" on them."""
    io.write_archive(folder / "train", keyed(X))
    groups = np.split(np.argsort(speakers), np.cumsum(np.bincount(speakers))[:-1])
    lines = (f"s{s:07} {' '.join(f'u{i:07}' for i in group)}\n" for s, group in enumerate(groups))
    (folder / "speakers").write_text("".join(lines))
    return lambda: kaldi.run(folder, "ivector-compute-plda ark:speakers ark:train plda")


def plda_training(name, folder):
    for kind, spread in ("11", 0), ("2 to 20", 9):
        X, speakers = speaker_vectors(5000, 256, 11, spread)
        model = fastem.PLDA(max_iter=10, tol=0)
        ours = best_time(lambda model=model, data=(X, speakers): model.fit(*data), 1.5)
        peer = best_time(train_in_kaldi(folder, X, speakers))
        theirs = io.read_plda(folder / "plda")
        if model.score(X, speakers) < theirs.score(X, speakers) - 1e-9:
            raise AssertionError("fastem's likelihood is the lower")
        work = f"PLDA, 10 iterations, D 256, 5000 speakers of {kind} vectors"
        yield Row(name, work, "float32", ours, peer, goal=20)


def plda_scoring(name, folder):
    X, speakers = speaker_vectors(1200, 256, 5, 0)
    enrol, test = X[:1000].astype(float), X[1000:2000].astype(float)
    trials = np.indices((1000, 1000)).reshape(2, -1).T.copy()
    model = fastem.PLDA().fit(X, speakers)
    product = best_time(lambda: enrol @ test.T)
    for kind, chosen in ("as a matrix", None), ("as a list", trials):
        ours = best_time(lambda chosen=chosen: model.llr(enrol, test, chosen))
        work = f"a million PLDA trials {kind}, D 256; the peer is 3 matrix products"
        yield Row(name, work, "float64", ours, 3 * product, goal=1)


def skipped(name):
    return f"| {name} | skipped: Kaldi's programs are not on PATH |" + " |" * 7


ROWS = {"W5": factor_analysis, "W6": ivector_iteration, "W7": plda_training, "W8": plda_scoring}


def run(name):
    if name in ("W6", "W7") and not kaldi.is_installed():
        yield skipped(name)
        return
    with tempfile.TemporaryDirectory() as folder:
        yield from ROWS[name](name, Path(folder))
