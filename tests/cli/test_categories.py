"""Tables with text, through the command."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastem
from fastem.io import read_table

RNG, GROUP = np.random.default_rng(0), np.arange(120) // 20 % 2
FRAME = pd.DataFrame(
    {
        "pain": np.array(["none", "mild", "very bad"])[GROUP + RNG.integers(2, size=120)],
        "size": RNG.normal(9 * GROUP).round(3),
        "children": np.array(["many", "1", "2"])[np.arange(120) % 3],
    }
)
FRAME.loc[5::17, "pain"] = None
EXTRAS = {
    "id": range(120),
    "who": [f"p{i}" for i in range(120)],
    "on": ["2024-01-31", "2024-02-01", None] * 40,
}


@pytest.mark.parametrize(("kind", "name"), [("gmm", "t.csv"), ("hmm", "t.parquet")])
def test_a_mixed_table_gives_the_model_of_its_frame(run, kind, name):
    table = FRAME.assign(**EXTRAS)
    table.to_csv(name, index=False) if name == "t.csv" else table.to_parquet(name)
    run(f"fit {kind} {name} -k 2 --emission auto -o m.npz")
    assert "Gaussian columns: size" in run.err and "Categorical columns: pain, children" in run.err
    model = fastem.load("m.npz")
    expected = type(model)(n_components=2, random_state=0).fit(FRAME)
    assert_allclose(model.score(FRAME), expected.score(FRAME))
    few = FRAME[FRAME["children"] != "many"]  # so that this column looks like numbers
    few.iloc[:, ::-1].to_csv("new.csv", index=False)
    assert_array_equal(run.table("predict m.npz new.csv").iloc[:, 0], model.predict(few))
    run("sample m.npz -n 200 -o drawn.csv")
    run(f"fit {kind} drawn.csv -k 1 --emission auto -o again.npz")
    assert list(fastem.load("again.npz").symbols_["pain"]) == ["mild", "none", "very bad"]
    run.refuses("sample m.npz -n 5 -o drawn.npy", "'pain' is text", status=2)


def test_text_is_left_out_unless_asked_for(run):
    FRAME[["pain", "size"]].to_csv("t.csv", index=False)
    run("fit gmm t.csv -k 1 -o m.npz")
    assert fastem.load("m.npz").n_features_in_ == 1
    assert "to model 'pain' too, give --emission auto" in run.err
    run.refuses("fit gmm t.csv -k 1 --columns pain -o m.npz", "--emission auto")


def test_files_of_letters_share_an_alphabet(run, tmp_path):
    for name, letters in [("a", "ACCA"), ("b", "GGTA")]:
        (tmp_path / name).write_text("\n".join(["base", *letters * 5]))
    run("fit hmm a b -k 1 --emission categorical -o m.npz")
    assert_allclose(fastem.load("m.npz").emission_.probabilities.ravel() * 8, [3, 2, 2, 1])


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("title", ["", "Our survey\n\n", "Our survey{}\n"])
@pytest.mark.parametrize(
    "answers", [["no", "yes, often"], ["3 or more", "2"], ["no", "n: a b c d"]]
)
def test_a_table_of_text_alone(tmp_path, separator, title, answers):
    frame = pd.DataFrame({"q": answers * 10, "r": np.repeat(answers, 10)})
    (path := tmp_path / "t.csv").write_text(
        title.format(separator) + frame.to_csv(sep=separator, index=False)
    )
    table = read_table(path, text=True)
    assert table.columns == ["q", "r"] and table.values.tolist() == frame.to_numpy().tolist()
    frame.to_csv(path, sep=separator, index=False, header=False)
    with pytest.raises(ValueError, match="could be a header"):
        read_table(path, text=True)
    assert len(read_table(path, text=True, header=False)) == 20


def test_true_and_false_are_the_same_in_every_format(run):
    frame = FRAME[["pain", "size"]].assign(flag=GROUP == 1)
    frame.to_csv("t.csv", index=False)
    frame.to_parquet("t.parquet")
    frame.assign(flag=np.array(["FALSE", "TRUE"])[GROUP]).to_csv("excel.csv", index=False)
    run("fit gmm t.csv -k 2 --emission auto -o m.npz")
    assert "Categorical columns: pain, flag" in run.err
    for name in ("t.parquet", "excel.csv"):
        found = run.table(f"score m.npz {name}")["per_row"]
        assert_allclose(found, fastem.load("m.npz").score(frame))
