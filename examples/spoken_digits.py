"""Train a UBM and ten word models on the Free Spoken Digit Dataset, from its audio.

    python examples/spoken_digits.py path/to/recordings

The path is the data set's folder of ``{digit}_{speaker}_{take}.wav`` files, or an npz archive of
them with the arrays `samples`, `lengths`, `digit` and `take`. Takes 0 to 4 are the test set.
"""

import sys
import time
from pathlib import Path

import numpy as np
from python_speech_features import delta, mfcc
from scipy.io import wavfile

import fastem


def read_recordings(path):
    """Return the waveforms, the digits, and which recordings are for testing."""
    if Path(path).is_dir():
        files = sorted(Path(path).glob("*.wav"))
        digits, _, takes = np.array([file.stem.split("_") for file in files]).T
        return [wavfile.read(file)[1] for file in files], digits.astype(int), takes.astype(int) < 5
    with np.load(path) as archive:
        waveforms = np.split(archive["samples"], np.cumsum(archive["lengths"])[:-1])
        return waveforms, archive["digit"], archive["take"] < 5


def features(waveform, n_cepstra=13):
    """Return MFCCs with their first and second differences."""
    cepstra = mfcc(waveform, 8000, numcep=n_cepstra, nfft=256, winfunc=np.hamming)
    slopes = delta(cepstra, 2)
    return np.hstack([cepstra, slopes, delta(slopes, 2)]).astype(np.float32)


def main(path):
    waveforms, digits, is_test = read_recordings(path)
    utterances = [features(waveform) for waveform in waveforms]
    train = [utterances[i] for i in np.flatnonzero(~is_test)]
    test = [utterances[i] for i in np.flatnonzero(is_test)]

    started = time.perf_counter()
    ubm = fastem.GaussianMixture(256, covariance_type="diag", random_state=0).fit(np.vstack(train))
    print(f"UBM: {time.perf_counter() - started:.1f} s, {ubm.score(np.vstack(test)):.2f} per frame")

    started = time.perf_counter()
    words = [
        fastem.GMMHMM(8, n_mix=4, topology="left-to-right", end_states=[7], random_state=0).fit(
            [train[i] for i in np.flatnonzero(digits[~is_test] == digit)]
        )
        for digit in range(10)
    ]
    heard = np.argmax([word.score_sequences(test) for word in words], axis=0)
    n_right = np.sum(heard == digits[is_test])
    print(f"Words: {time.perf_counter() - started:.1f} s, {n_right} of {len(test)} right")
    return n_right


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)
