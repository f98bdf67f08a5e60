# The code blocks of docs/speech-files.md in version 0.1.0. Do not edit.

from pathlib import Path

import numpy as np
import soundfile

import fastem
from fastem import io

rng = np.random.default_rng(0)
soundfile.write("stereo.flac", rng.normal(0, 0.1, (44100, 2)), 44100)

samples, rate = io.read_audio("stereo.flac", sample_rate=16000)  # float32, mono
features = io.mfcc(samples, rate)
assert features.shape == (100, 39)

io.write_archive("feats.ark", {"utt1": features, "utt2": features[:50]}, scp="feats.scp")
for key, frames in io.read_archive("feats.scp"):  # one entry in memory at a time
    assert frames.shape[1] == 39
everything = dict(io.read_archive("feats.ark"))

speakers = np.repeat(np.arange(50), 4)
vectors = rng.normal(size=(50, 6))[speakers] + rng.normal(0, 0.3, (200, 6))

io.write_gmm("final.dubm", fastem.GaussianMixture(1, covariance_type="diag").fit(features))
ubm = io.read_gmm("final.dubm")
io.write_plda("plda", fastem.PLDA().fit(vectors, speakers))

plda = fastem.PLDA(lda=4, whiten=True, normalize_length=True).fit(vectors, speakers)
io.write_plda("lda.plda", plda, transform="transform.mat")
io.write_pyannote_plda("pyannote", plda)  # plda.npz and xvec_transform.npz

io.write_archive("ivectors.ark", {f"utt{i}": vectors[i] for i in range(8)})
Path("trials").write_text("utt0 utt1 target\nutt0 utt5 nontarget\n")

ivectors, trials = dict(io.read_archive("ivectors.ark")), io.read_trials("trials")
scores = fastem.speech.score_trials(io.read_plda("plda"), ivectors, ivectors, trials)
io.write_scores("scores", trials, scores)
assert fastem.speech.equal_error_rate(io.read_scores("scores", trials), trials.is_target) == 0

io.write_rttm("meeting.rttm", {"meeting": [io.Turn(0.5, 2.0, "ann"), io.Turn(2.0, 3.25, "bob")]})
assert io.read_rttm("meeting.rttm")["meeting"][1] == (2.0, 3.25, "bob")
