"""Text, categories and arbitrary codes give the model that dense codes give, under their names."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastem
from fastem import HMM, CategoricalHMM, GenerativeClassifier, Mixture
from fastem.emissions import Autoregressive, Categorical, Gaussian, MixtureOf, Product

RNG = np.random.default_rng(0)
STATES = np.repeat(np.arange(10) % 2, 30)
CODES = (2 * STATES + RNG.integers(2, size=300))[:, None]
ALPHABETS = {
    "text": ["A", "C", "G", "T"],
    "large": [100101, 100102, 150200, 150201],
    "negative": [-2, -1, 0, 1],
    "hashes": [2**62, 2**62 + 1, 2**62 + 2, 2**62 + 3],
}
MODELS = {
    "CategoricalHMM": lambda: CategoricalHMM(2, random_state=0),
    "variational": lambda: fastem.VariationalCategoricalHMM(2, random_state=0),
    "HMM": lambda: HMM(Categorical(), 2, random_state=0),
    "nested": lambda: HMM(MixtureOf(Categorical(), 1), 2, random_state=0),
    "Mixture": lambda: Mixture(Categorical(), 1, random_state=0),
}
TEXT = np.array(ALPHABETS["text"], object)[CODES]
MIXED = pd.DataFrame(
    {
        "colour": np.array(["blue", "green", "red", "white"])[CODES[:, 0]],
        "size": RNG.normal(4 * STATES),
        "owns": RNG.random(300) < 0.2 + 0.6 * STATES,
        "age": RNG.integers(20, 40, 300) + 10 * STATES,
        "region": pd.Categorical(10 * RNG.integers(6, size=300)),
    }
)


@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
@pytest.mark.parametrize("alphabet", ALPHABETS.values(), ids=ALPHABETS)
def test_any_symbols_give_the_model_of_their_codes(make, alphabet, tmp_path):
    gaps = np.arange(300)[:, None] % 17 == 3
    X, codes = np.ma.array(np.array(alphabet)[CODES], mask=gaps), np.ma.array(CODES, mask=gaps)
    make().fit(X).save(tmp_path / "model")
    model, plain = fastem.load(tmp_path / "model"), make().fit(codes)
    assert model.symbols_[0].tolist() == alphabet and not hasattr(plain, "symbols_")
    assert model.n_parameters_ == plain.n_parameters_
    assert model.score(X[30:60]) == plain.score(codes[30:60])  # which lack half of the symbols
    assert all(f"x0={symbol}" in model.summary() for symbol in alphabet)
    assert_array_equal(model.impute(X), np.array(alphabet)[plain.impute(codes).astype(int)])
    drawn = model.sample(200)[0]
    assert_array_equal(drawn, np.array(alphabet)[plain.sample(200)[0].astype(int)])
    assert model.fit(drawn).symbols_[0].tolist() == alphabet


def test_dense_codes_keep_their_places():
    for top in (5, 255):
        model = CategoricalHMM().fit(pd.Series([1, top, top], dtype="category"))
        assert_allclose(model.emissionprob_[0, [1, top]], [1 / 3, 2 / 3])


def test_new_symbols():
    model = CategoricalHMM(2, random_state=0).fit(TEXT)
    assert model.score(["A", "N"]) == CategoricalHMM(2, random_state=0).fit(CODES).score([0, 9])
    assert model.impute(["A", "N", None])[1, 0] == "N"
    assert_allclose(model.online_filter().update(["G", "N"]), model.filter(["G", "N"]))
    for learn in (model.partial_fit, model.adapt, CategoricalHMM(n_features=4).fit(TEXT).score):
        with pytest.raises(ValueError, match="'N' in column 0, which is not among"):
            learn(["A", "N"])
    with pytest.raises(ValueError, match=r"numbers in column 0.* 'A', 'C'"):
        model.score([0, 1])
    with pytest.raises(ValueError, match="set to have 5 symbols"):
        CategoricalHMM(n_features=5).fit(TEXT)
    signed = CategoricalHMM().fit([-1, 0, 1])
    assert np.isfinite(signed.score([-1, 7]))
    with pytest.raises(ValueError, match=r"-9 in column 0.*NaN"):
        signed.score([-1, -9])


def test_a_fit_that_goes_on_keeps_its_codes():
    hmm = CategoricalHMM(2, random_state=0).fit(TEXT).set_params(init_params="")
    mixture = Mixture(Categorical(), warm_start=True).fit(TEXT)
    for model in (hmm.partial_fit(TEXT[30:]).fit(TEXT[30:]), mixture.fit(TEXT[30:60])):
        assert model.symbols_[0].tolist() == list("ACGT")
    assert mixture.emission_.probabilities[0, 0, 2:].sum() > 0.999


def test_symbols_can_be_set_by_hand():
    model = HMM.from_parameters([1], [[1]], Categorical(probabilities=[[0.9, 0.1]]))
    model.symbols_ = {0: ["tails", "heads"]}
    assert_allclose(model.score(["heads"]), np.log(0.1))


def test_sequences_and_batches_share_one_alphabet(monkeypatch):
    whole, parts = CategoricalHMM(2, random_state=0).fit(TEXT, [30] * 10), np.split(TEXT, 10)
    monkeypatch.setattr("fastem.data.streams.PIECE_VALUES", 70)
    large = np.split(np.array(ALPHABETS["large"])[CODES], 10)
    for X in (parts, fastem.Source(parts), fastem.Source(large)):
        model = CategoricalHMM(2, random_state=0).fit(X)
        assert_allclose(model.emissionprob_, whole.emissionprob_, atol=1e-6)
        assert_allclose(model.score(X), whole.score(parts))
    with pytest.raises(ValueError, match="plain numbers in others"):
        CategoricalHMM().fit([TEXT, CODES])


@pytest.mark.parametrize("alphabet", ALPHABETS.values(), ids=ALPHABETS)
@pytest.mark.parametrize("settings", [{}, {"relevance": 4}, {"criterion": "mmi", "tol": 0.1}])
def test_the_classes_share_one_alphabet(alphabet, settings):
    X = np.array(alphabet)[CODES]
    model = GenerativeClassifier(Mixture(Categorical()), **settings).fit(X, STATES)
    assert_array_equal(model.predict(X[30:]), STATES[30:])


@pytest.mark.parametrize("kind", [Mixture, HMM])
def test_a_mixed_frame_needs_no_product(kind, tmp_path):
    kind(n_components=2, random_state=0).fit(MIXED).save(tmp_path / "model")
    model = fastem.load(tmp_path / "model")
    parts = [(Gaussian(), ["size", "age"]), (Categorical(), ["colour", "owns", "region"])]
    by_hand = kind(Product(parts), 2, random_state=0).fit(MIXED)
    assert_allclose(model.score(MIXED), by_hand.score(MIXED), rtol=1e-4)
    assert model.families_ == {c: type(part).__name__ for part, own in parts for c in own}
    assert "Gaussian columns: size, age" in model.summary() and "colour=red" in model.summary()
    for fitted in (model, by_hand):
        drawn = fitted.sample(300)[0]
        assert set(drawn[:, 0]) == set(MIXED["colour"]) and set(drawn[:, 4]) == set(MIXED["region"])
        assert np.isfinite(fitted.fit(drawn).score(drawn))


def test_a_mixed_frame_in_other_calls():
    model = Mixture(random_state=0)
    assert fastem.select(model, MIXED, n_components=[1, 2]).best_params_ == {"n_components": 2}
    assert model.fit(MIXED).grow(MIXED, 2).bic(MIXED) < model.bic(MIXED)
    assert GenerativeClassifier(model).fit(MIXED, STATES).score(MIXED, STATES) == 1
    online = Mixture(n_components=2, random_state=0).partial_fit(MIXED[:150])
    assert online.partial_fit(MIXED[150:]).families_ == model.families_


def test_symbols_beside_a_family_with_memory():
    frame = MIXED[["colour", "size"]]
    model = HMM(Product([(Categorical(), 0), (Autoregressive(1), 1)]), 2, random_state=0).fit(frame)
    follower = model.online_filter()
    steps = [follower.update(list(row)) for row in frame.to_numpy()[25:35]]
    assert_allclose(steps, model.filter(frame[25:35]), atol=1e-12)
    assert_allclose(follower.forecast().observations, model.forecast(frame[25:35]).observations)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([f"person {i}" for i in range(300)], "names or ids.* column 'odd'"),
        (["?", *map(str, MIXED["age"][1:])], r"text \('\?'\) among numbers in column 'odd'"),
        (["?", *MIXED["age"][1:]], r"text \('\?'\) in row 0, column 'odd'"),
    ],
)
def test_what_is_not_a_category_is_not_taken_for_one(column, message):
    with pytest.raises(ValueError, match=message):
        Mixture().fit(MIXED.assign(odd=column))


def test_a_family_of_numbers_refuses_text_and_takes_numbered_categories():
    with pytest.raises(ValueError, match=r"text \('blue'\) in column 'colour'"):
        Mixture(Gaussian()).fit(MIXED)
    means = Mixture(Gaussian()).fit(MIXED[["region"]]).emission_.means
    assert_allclose(means, MIXED["region"].astype(float).mean())
