# The code blocks of docs/diarization.md in version 0.1.0. Do not edit.

import numpy as np

import fastem
from fastem.speech import diarization_error_rate, diarize

rng = np.random.default_rng(0)
plda = fastem.PLDA.from_parameters(np.zeros(32), 4 * np.eye(32), np.eye(32))
truth = np.repeat([0, 1, 2, 0, 1], 40)
embeddings = rng.normal(0, 2, (3, 32))[truth] + rng.normal(size=(200, 32))
windows = 0.25 * np.arange(200)[:, None] + [0, 1.5]  # each embedding's start and end

result = diarize(embeddings, plda)
assert result.n_speakers == 3 and (result.labels == truth).all()
turns = result.turns(windows)
fastem.io.write_rttm("talk.rttm", {"talk": turns})

reference = [(0, 10.6, "Ann"), (10.6, 20.6, "Bo"), (20.6, 30.6, "Cy"), (30.6, 40.6, "Ann")]
errors = diarization_error_rate(reference, turns, collar=0.25, skip_overlap=True)
errors.rate, errors.missed, errors.false_alarm, errors.confusion, errors.total
print(errors)  # states the collar and the rule for overlap
