"""Train a speaker verifier from audio files, and test it on speakers that it has not heard.

    python examples/verify_speakers.py path/to/speakers [gmm-ubm|ivector]

The path is a folder that holds a folder of wav or flac files for each speaker. Every third speaker
is tested, and the others train. A tested speaker's first five files enrol, and each later file is
tried against every enrolled speaker.
"""

import sys
from pathlib import Path

import numpy as np

from fastem.speech import Verifier, equal_error_rate, min_dcf

N_ENROL = 5


def find_recordings(folder):
    """Return each speaker's files, in order of their names."""
    speakers = [
        sorted(file for file in speaker.rglob("*") if file.suffix.lower() in (".wav", ".flac"))
        for speaker in sorted(Path(folder).iterdir())
    ]
    return [files for files in speakers if files]


def main(folder, method="gmm-ubm"):
    speakers = find_recordings(folder)
    tested = [files for files in speakers[::3] if len(files) > N_ENROL]
    training = [(file, s) for s, files in enumerate(speakers) if s % 3 for file in files]
    if len(tested) < 2:
        sys.exit(f"{folder} needs at least four speakers' folders, of more than {N_ENROL} files.")

    verifier = Verifier(method).fit(*zip(*training, strict=True))
    voices = [verifier.enrol(files[:N_ENROL]) for files in tested]
    tests = [(file, s) for s, files in enumerate(tested) for file in files[N_ENROL:]]
    files, true_speakers = zip(*tests, strict=True)
    scores = verifier.score(voices, files)

    is_target = np.arange(len(voices))[:, None] == true_speakers
    error_rate = equal_error_rate(scores, is_target)
    print(f"{scores.size} trials, of which {is_target.sum()} are targets")
    print(f"EER {error_rate:.2%}, minDCF {min_dcf(scores, is_target):.3f} at a prior of 0.01")
    return error_rate


if __name__ == "__main__":
    main(*sys.argv[1:]) if 2 <= len(sys.argv) <= 3 else sys.exit(__doc__)
