# The code blocks of docs/from-kaldi.md in version 0.1.0. Do not edit.

from pathlib import Path

import numpy as np

import fastem

rng = np.random.default_rng(0)
sounds, voices = rng.normal(0, 4, (4, 8)), rng.normal(0, 0.5, (50, 8))
made_up = {
    f"s{s}-{u}": sounds[rng.integers(4, size=80)] + voices[s] + rng.normal(size=(80, 8))
    for s, u in np.ndindex(50, 5)
}
fastem.io.write_archive("feats.ark", made_up)
Path("utt2spk").write_text("".join(f"s{s}-{u} s{s}\n" for s, u in np.ndindex(40, 5)))
Path("trials").write_text("s40-0 s40-1 target\ns40-0 s41-1 nontarget\n")

features = dict(fastem.io.read_archive("feats.ark"))
speaker_of = fastem.io.read_utt2spk("utt2spk")
train = [features[key] for key in speaker_of]

ubm = fastem.GaussianMixture(4, covariance_type="diag", random_state=0).fit(np.vstack(train))
extractor = fastem.TotalVariability(ubm, 8, random_state=0).fit(train)
ivectors = dict(zip(features, extractor.transform(list(features.values()))))
plda = fastem.PLDA().fit([ivectors[key] for key in speaker_of], list(speaker_of.values()))

trials = fastem.io.read_trials("trials")
scores = fastem.speech.score_trials(plda, ivectors, ivectors, trials)
assert scores[0] > 0 > scores[1]

fastem.io.write_gmm("final.dubm", ubm)  # for Kaldi's programs
fastem.io.write_plda("plda", plda)
fastem.io.write_scores("scores", trials, scores)
