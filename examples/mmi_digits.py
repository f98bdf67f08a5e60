"""Maximum likelihood against maximum mutual information, on the Spoken Arabic Digit data set.

    python examples/mmi_digits.py path/to/arabic_digits.npz

The archive holds the MFCCs end to end as `features`, and for each utterance its entry in
`lengths`, `word` and `is_test`. No test speaker is among the training speakers.
"""

import sys
import time

import numpy as np
from python_speech_features import delta

import fastem

MODELS = {
    "GMM, 4 diagonal": fastem.GaussianMixture(4, covariance_type="diag"),
    "GMM, 16 diagonal": fastem.GaussianMixture(16, covariance_type="diag"),
    "GMM, 2 full": fastem.GaussianMixture(2),
    "HMM, 5 states": fastem.GaussianHMM(5, topology="left-to-right"),
    "HMM, 8 states x 2": fastem.GMMHMM(8, n_mix=2, topology="left-to-right"),
}


def read_digits(path):
    """Return (utterances, words) for training and for testing. Frames are MFCCs and slopes."""
    with np.load(path) as archive:
        cepstra = np.split(archive["features"], np.cumsum(archive["lengths"])[:-1])
        words, is_test = archive["word"], archive["is_test"]
    utterances = [np.hstack([frames, delta(frames, 2)]).astype(np.float32) for frames in cepstra]
    return [
        ([utterances[i] for i in np.flatnonzero(side)], words[side]) for side in (~is_test, is_test)
    ]


def main(path, names=tuple(MODELS)):
    train, (utterances, words) = read_digits(path)
    errors = {}
    for name in names:
        for criterion in ("ml", "mmi"):
            started = time.perf_counter()
            classifier = fastem.GenerativeClassifier(MODELS[name], criterion, random_state=0)
            classifier.fit(*train)
            seconds = time.perf_counter() - started
            errors[name, criterion] = wrong = np.sum(classifier.predict(utterances) != words)
            print(f"{name:18} {criterion:3} {wrong:4} errors in {len(words)}, {seconds:.1f} s")
    return errors


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)
