"""Each command gives what the library gives."""

import struct
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal
from shared_data import shared_path

import fastem
from fastem import io
from fastem.cli import main, training

LENGTHS = [50] * 6
KEYS = list("uvwxyz")


def test_a_mixture_from_fit_to_sample(run, X):
    assert run("fit gmm data.csv -k 3 -o m.npz") == ""
    assert "left out column 'who'" in run.err
    model = fastem.GaussianMixture(3, random_state=0).fit(X)
    assert_array_equal(fastem.load("m.npz").means_, model.means_)

    assert_allclose(
        run.table("score m.npz data.csv"), [[300, 300 * model.score(X), model.score(X)]]
    )
    by_row = run.table("score m.npz data.csv --per row").log_likelihood
    assert_allclose(by_row, model.score_samples(X))
    by_sequence = run.table("score m.npz data.csv --per sequence --sequence who")
    assert_allclose(by_sequence.log_likelihood, np.reshape(by_row, (6, 50)).sum(axis=1))
    found = run.table("predict m.npz data.csv --probabilities --keep who")
    assert list(found) == ["who", "component", "p0", "p1", "p2"]
    assert_array_equal(found.component, model.predict(X))
    assert_allclose(found.iloc[:, 2:], model.predict_proba(X))
    drawn = run.table("sample m.npz -n 5 --seed 3 --labels")
    assert list(drawn) == ["a", "b", "c", "component"]
    assert_allclose(drawn, np.column_stack(model.sample(5, random_state=3)))
    assert run("info m.npz") == fastem.load("m.npz").summary() + "\n"


def test_a_range_chooses(run, X):
    assert "bic" in run(
        "fit gmm data.csv -k 2:4 --covariance diag,spherical -o m.npz -q --threads 1"
    )
    assert (fastem.load("m.npz").n_components, run.err) == (3, "")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("gmm --emission student --covariance diag", "StudentT(covariance_type='diag'"),
        ("gmm --set init_params=split --set accelerate=false", "accelerate=False"),
        ("hmm --emission poisson", "Poisson"),
        ("hmm --emission categorical --columns 1", "Categorical"),
        ("hmm --mixtures 2 --topology left-to-right", "n_mix=2"),
        ("fa --rotation varimax", "varimax"),
    ],
)
def test_options_reach_the_model(run, X, options, expected):
    np.save("counts.npy", np.rint(abs(X)).astype(int))
    kind, rest = options.split(maxsplit=1)
    run(f"fit {kind} counts.npy -k 2 --max-iter 3 --tol 0 -v -o m.npz {rest}")
    assert "Iteration 3" in run.err
    assert expected in repr(fastem.load("m.npz"))
    assert len(run.table("sample m.npz -n 4")) == 4


def test_another_file_is_matched_by_name(run, X):
    run("fit gmm data.csv -k 3 --columns c,a -o m.npz")
    other = pd.DataFrame({"A": X[:, 0], "extra": 1, "C": X[:, 2]})
    other.to_csv("other.TXT", sep=";", decimal=",", encoding="utf-16")
    expected = run("score m.npz data.csv")
    assert (
        run("score m.npz other.TXT --encoding utf-16")
        == run("score m.npz data.csv --columns a,c")
        == expected
    )


def test_interleaved_sequences_come_back_in_the_file_s_order(run, X):
    order = np.arange(300).reshape(6, 50).T.ravel()
    pd.read_csv("data.csv").iloc[order].to_csv("mixed.csv", index=False)
    run("fit hmm mixed.csv -k 3 --sequence who -o m.npz")
    model = fastem.GaussianHMM(3, random_state=0).fit(X, LENGTHS)
    assert_allclose(fastem.load("m.npz").transmat_, model.transmat_, atol=1e-9)
    found = run.table("predict m.npz mixed.csv")
    assert found.who.tolist() == KEYS * 50
    assert_array_equal(found.state, model.predict(X, LENGTHS)[order])
    found = run.table("score m.npz mixed.csv --sequence who --per sequence")
    assert_allclose(found.log_likelihood, model.score_sequences(X, LENGTHS))
    pd.read_csv("data.csv").drop(columns="who").to_csv("one.csv")
    np.save("one.npy", X)
    for data in ("one.csv", "one.npy", "data.csv --sequence ''"):
        assert_allclose(run.table(f"score m.npz {data}").log_likelihood, model.score(X))


@pytest.mark.parametrize(
    "data",
    [
        "@list.txt",
        "stack.npy",
        "ids.npy --sequence 4",
        "data.parquet --sequence who",
        "feats.ark",
        "scp:feats.list",
        "feats.list",
        "raw_mfcc.1",
        "feats.txt",
        "stack.bin",
        " ".join(f"{key}.cmp" for key in KEYS),
        " ".join(f"{key}.HTK" for key in KEYS),
    ],
)
def test_every_format_gives_the_same_sequences(run, X, data):
    sequences = dict(zip(KEYS, np.split(X, 6), strict=True))
    for key, rows in sequences.items():
        np.save(key, rows)
        header = struct.pack(">iihH", 50, 100_000, 12, 9)
        for suffix in ("HTK", "cmp"):
            Path(f"{key}.{suffix}").write_bytes(header + rows.astype(">f4").tobytes())
        with open("feats.txt", "a") as file:
            np.savetxt(file, rows, header=f"{key}  [", footer="]", comments="")
    Path("list.txt").write_text("".join(f"{key}.npy\r\n\r\n" for key in KEYS), "utf-8-sig")
    np.save("stack.npy", X.reshape(6, 50, 3))
    np.save("ids.npy", np.column_stack([X, np.arange(300) // 50]))
    pd.read_csv("data.csv").to_parquet("data.parquet")
    io.write_archive("feats.ark", sequences, "feats.list")
    io.write_archive("raw_mfcc.1", sequences)
    Path("stack.bin").write_bytes(Path("stack.npy").read_bytes())
    model = fastem.GaussianHMM(2, random_state=0).fit(X, LENGTHS)
    model.save("m.npz")
    found = run.table(f"score m.npz {data} --per sequence")
    assert_allclose(found.log_likelihood, model.score_sequences(X, LENGTHS), 1e-5)


def test_a_sequence_column_chosen_by_position_is_remembered(run, X):
    run("fit hmm data.csv -k 2 --sequence 4 -o m.npz")
    assert run("score m.npz data.csv") == run("score m.npz data.csv --sequence who")


def test_rows_without_values_keep_their_place(run, X):
    X[[0, 100]] = np.nan
    pd.DataFrame(X, columns=list("abc")).to_csv("outages.csv", index=False)
    run.refuses("fit hmm outages.csv -k 3 -o m.npz", "--empty-rows")
    run("fit hmm outages.csv -k 3 --empty-rows missing -o m.npz")
    X[[5, 6, 7], [0, 1, 2]] = np.nan
    pd.DataFrame(X, columns=list("abc")).to_csv("gaps.csv", index=False)
    assert_array_equal(run.table("predict m.npz gaps.csv").state, fastem.load("m.npz").predict(X))


def test_a_total_of_float32_scores_is_exact(run, X):
    run("fit gmm data.csv -k 3 -o m.npz")
    np.save("many.npy", many := np.tile(X, (300, 1)).astype(np.float32))
    expected = fastem.load("m.npz").score_samples(many).sum(dtype=float)
    assert_allclose(run.table("score m.npz many.npy").log_likelihood, expected, 1e-12)


def test_files_of_one_stem_are_told_apart(run, X):
    run("fit gmm data.csv -k 1 -o m.npz")
    np.save("data.npy", X)
    found = run.table("score m.npz data.csv data.npy --per sequence")
    assert found.key.tolist() == ["data.csv", "data.npy"]


def test_audio_becomes_mfccs(run):
    soundfile.write("a b.wav", np.random.default_rng(0).normal(0, 0.1, 8000), 8000)
    Path("wav.scp").write_text("first a b.wav\n")
    run("fit gmm 'a b.wav' -k 1 --covariance diag --sample-rate 8000 -o m.npz")
    expected = fastem.load("m.npz").score(io.mfcc(*io.read_audio("a b.wav")))
    found = run.table("score m.npz wav.scp --per sequence")
    assert found.key.tolist() == ["first"]
    assert_allclose(found.log_likelihood / found.rows, expected, 1e-5)


def test_ivectors_and_plda(run, X):
    X = X + np.random.default_rng(1).normal(size=(30, 3)).repeat(10, axis=0)
    utterances = {f"u{index}": rows for index, rows in enumerate(np.split(X, 30))}
    speakers = [f"s{index % 6}" for index in range(30)]
    io.write_archive("feats.ark", utterances)
    Path("utt2spk").write_text("".join(map("{} {}\n".format, utterances, speakers)))
    run("fit gmm feats.ark -k 3 --covariance diag -o ubm.npz")
    run("fit ivector feats.ark --ubm ubm.npz -k 2 -o extractor.npz")
    run("predict extractor.npz feats.ark -o ivectors.ark")
    extractor = fastem.load("extractor.npz")
    ivectors = np.array(list(dict(io.read_archive("ivectors.ark")).values()))
    assert_allclose(ivectors, extractor.transform(list(utterances.values())), atol=1e-6)
    per_row = run.table("score extractor.npz feats.ark").per_row
    assert_allclose(per_row, extractor.score(list(utterances.values())))

    run.refuses("fit plda ivectors.ark -o plda.npz", "--utt2spk", 2)
    run("fit plda ivectors.ark --utt2spk utt2spk --whiten -o plda.npz")
    expected = fastem.PLDA(whiten=True).fit(ivectors, speakers).score(ivectors, speakers)
    assert_allclose(run.table("score plda.npz ivectors.ark --utt2spk utt2spk").per_row, expected)


@pytest.mark.parametrize("kind", ["gmm -k 3", "hmm -k 3", "fa -k 1", "plda", "ivector -k 2"])
def test_jobs_and_streams_match_one_process(run, X, kind, monkeypatch):
    for key, rows in pd.read_csv("data.csv").groupby("who"):
        rows.to_csv(f"{key}.csv", index=False)
    data = " ".join(f"{key}.csv" for key in KEYS) + " --sequence who"
    if "ivector" in kind:
        run("fit gmm data.csv -k 2 --covariance diag -o ubm.npz")
        kind += " --ubm ubm.npz"

    def score(path):
        return run.table(f"score {path} {data}").log_likelihood[0]

    fit = f"fit {kind} {data} --set accelerate=False --tol 0 --max-iter"
    run(f"{fit} 0 -o 0.npz")
    run(f"{fit} 1 -o 1.npz")
    for job in (1, 2):
        run(f"accumulate 0.npz {data} --job {job}/2 -o s{job}.npz")
    assert float(run("update 0.npz s1.npz s2.npz -o new.npz")) == pytest.approx(score("0.npz"))
    assert score("new.npz") == pytest.approx(score("1.npz"))
    run(f"accumulate 0.npz {data} --job 1/2 -o s3.npz")
    run.refuses("update 0.npz s1.npz s2.npz s3.npz -o again.npz", "count double")

    monkeypatch.setattr(training, "available_memory", lambda: 0)
    run(f"{fit} 1 -o streamed.npz")
    assert "each iteration reads the files" in run.err
    assert score("streamed.npz") == pytest.approx(score("1.npz"))


def test_stale_statistics_are_refused(run, X):
    run("fit gmm data.csv -k 5 --max-iter 0 -o 0.npz")
    run("accumulate 0.npz data.csv -o s.npz")
    run("update 0.npz s.npz -o 1.npz")
    run.refuses("update 1.npz s.npz -o 2.npz", "other parameters")
    assert "log_likelihood" in run("info s.npz")


def test_a_checkpoint_resumes(run, X):
    fit = "fit gmm data.csv -k 5 --tol 0 -v --max-iter"
    run(f"{fit} 6 -o whole.npz")
    run(f"{fit} 3 -o half.npz --checkpoint c.npz")
    run(f"{fit} 6 -o resumed.npz --checkpoint c.npz")
    assert "Iteration 2:" not in run.err
    assert_array_equal(fastem.load("resumed.npz").means_, fastem.load("whole.npz").means_)


def test_every_kind_of_output(run, X):
    run("fit fa data.csv -k 2 -o m.npz")
    expected = fastem.load("m.npz").transform(X)
    readers = {
        "o.csv": pd.read_csv,
        "o.TSV": pd.read_table,
        "o.csv.gz": pd.read_csv,
        "o.parquet": pd.read_parquet,
        "o.npy": np.load,
        "o.ark": lambda path: dict(io.read_archive(path))["data"],
    }
    for path, read in readers.items():
        assert run(f"predict m.npz data.csv -o {path}") == ""
        assert_allclose(read(path), expected, 1e-6)


def test_text_stays_text(run):
    texts = ["=1+2", "@a", "-b", " +c", 'd,"e"', "f\ng", "-5", "é"]
    pd.DataFrame({"=t": texts, "=x": np.arange(8.0) ** 2}).to_csv("t.csv", index=False)
    run("fit gmm t.csv -k 1 -o m.npz")
    found = run.table("predict m.npz t.csv --keep =t")
    assert found["'=t"].tolist() == ["'=1+2", "'@a", "'-b", "'+c", *texts[4:]]
    run("sample m.npz -n 3 -o drawn.csv")
    assert Path("drawn.csv").read_text().startswith("'=x\n")
    assert run.table("score m.npz drawn.csv").rows[0] == 3


def test_kaldi_s_extractor(run):
    folder = shared_path("librispeech_kaldi")
    io.write_archive("one.ark", [next(io.read_archive(folder / "test.mfcc.ark"))])
    run.refuses(f"predict {folder}/final.ie one.ark", "--ubm", 2)
    found = run.table(f"predict {folder}/final.ie one.ark --ubm {folder}/ubm1.dubm")
    expected = dict(io.read_archive(folder / "test.ivector.ark"))[found.key[0]]
    assert_allclose(found.iloc[0, 1:].astype(float), expected, atol=1e-3)


def test_newest_row_first(run, X):
    frame = pd.DataFrame(X, pd.date_range("2020-01-01", periods=len(X), name="Date"), list("abc"))
    frame.to_csv("forwards.csv")
    frame[::-1].to_csv("backwards.csv")
    run("fit hmm forwards.csv -k 3 -o f.npz")
    run("fit hmm backwards.csv -k 3 -o b.npz")
    assert_array_equal(fastem.load("b.npz").transmat_, fastem.load("f.npz").transmat_)
    wanted = run.table("predict f.npz forwards.csv --keep Date")[::-1]
    assert_array_equal(run.table("predict f.npz backwards.csv --keep Date"), wanted)
    run("fit hmm backwards.csv -k 3 --exclude Date -o b.npz")
    assert_array_equal(fastem.load("b.npz").transmat_, fastem.load("f.npz").transmat_)
    run("fit hmm backwards.csv -k 3 --file-order -o b.npz")
    as_given = fastem.load("b.npz").score(frame[::-1].to_numpy())
    assert_allclose(run.table("score b.npz backwards.csv")["log_likelihood"], as_given)


def test_workbooks_and_folders_of_parquet(run, X):
    frame = pd.read_csv("data.csv")
    frame.to_excel("data.xlsx", sheet_name="S")
    frame.to_parquet("parts", partition_cols=["who"])
    run("fit gmm data.csv -k 2 -o m.npz")
    for data in ("data.xlsx --sheet S --totals keep", "parts"):
        assert_allclose(run.table(f"score m.npz {data}"), run.table("score m.npz data.csv"))
    run.refuses(f"predict m.npz parts -o {next(Path('parts').rglob('*.parquet'))}", "an input", 2)
    run.refuses(f"predict m.npz parts -o {next(Path('parts').rglob('*.parquet'))}", "an input", 2)


@pytest.mark.parametrize("kind", ["gmm -k 3", "hmm -k 3 --sequence who", "fa -k 1"])
def test_info_shows_standard_errors(run, X, kind):
    run(f"fit {kind} data.csv -o model.npz")
    model, frame = fastem.load("model.npz"), pd.DataFrame(X, columns=["a", "b", "c"])
    arguments = (frame, [50] * 6) if "hmm" in kind else (frame,)
    for flags, method in ("", "observed"), ("--method sandwich", "sandwich"):
        expected = model.standard_errors(*arguments, method=method).summary()
        assert run(f"info model.npz --errors data.csv {flags}") == f"{expected}\n"
    run.refuses("info model.npz --method sandwich", "needs --errors", 2)


def test_covariance_takes_mclusts_forms_and_all(tmp_path):
    first, second = np.random.default_rng(0).normal(size=(2, 150, 2)) @ [[2, 1], [0, 1]]
    np.save(data := tmp_path / "X.npy", np.vstack([first, 10 + second * [1, -1]]))
    for kind, word, expected in ("gmm", "all", "EEV"), ("hmm", "VVE", "VVE"):
        output = tmp_path / f"{kind}.npz"
        assert not main(
            ["fit", kind, str(data), "-k", "2", "--covariance", word, "-o", str(output)]
        )
        assert fastem.load(output).covariance_type == expected
