# The code blocks of docs/verification.md in version 0.1.0. Do not edit.

import numpy as np

import fastem
from fastem import speech

rng = np.random.default_rng(0)
sounds = rng.normal(0, 4, (4, 8))


def new_speaker():
    voice = rng.normal(0, 0.6, 8)
    return [sounds[rng.integers(4, size=100)] + voice + rng.normal(size=(100, 8)) for _ in range(4)]


training = [utterance for _ in range(40) for utterance in new_speaker()]
verifier = speech.Verifier("ivector", n_components=4, rank=8)
verifier.fit(training, speakers=np.repeat(range(40), 4))

ann, bob = new_speaker(), new_speaker()
scores = verifier.score([ann[:3], bob[:3]], [ann[3], bob[3]])  # enrolments by tests
assert list(scores.argmax(axis=0)) == [0, 1]

verifier.save("verifier.npz")
verifier.enrol(ann[:3]).save("ann.npz")
fastem.load("verifier.npz").score(fastem.load("ann.npz"), ann[3])

cohort = [new_speaker()[0] for _ in range(100)]
verifier.set_cohort(cohort, n_top=50)  # optional

held_out = [new_speaker() for _ in range(30)]
enrol, test = [s[:3] for s in held_out], [s[3] for s in held_out]
verifier.calibrate(enrol, test, is_target=np.eye(30))

llrs = verifier.score([ann[:3]], [ann[3], bob[3]])
accepted = llrs >= speech.bayes_threshold(p_target=0.1, cost_miss=1, cost_false_alarm=2)
assert accepted.tolist() == [[True, False]]
