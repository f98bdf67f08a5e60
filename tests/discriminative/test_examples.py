"""The examples run, and show what they are meant to."""

from shared_data import shared_path

from examples import mmi_digits, quartic_density, word_embeddings


def test_mmi_on_the_official_split_of_the_arabic_digits():
    gmm, hmm = "GMM, 4 diagonal", "HMM, 5 states"
    errors = mmi_digits.main(shared_path("arabic_digits/arabic_digits.npz"), (gmm, hmm))
    assert errors[gmm, "mmi"] <= 0.65 * errors[gmm, "ml"]
    assert errors[hmm, "mmi"] <= 0.02 * 2200


def test_quartic_density():
    assert abs(quartic_density.main()).max() < 3


def test_word_embeddings():
    nearest = word_embeddings.main()
    assert "false" in nearest["true"]
    assert "right" in nearest["left"]
