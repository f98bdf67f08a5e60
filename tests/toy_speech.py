"""A made-up language, as features or as tones, with the true times of its words."""

import numpy as np

LEXICON = {
    "ab": [["A", "B"]],
    "cad": [["C", "A", "D"]],
    "bed": [["B", "E", "D"]],
    "dec": [["D", "E", "C"], ["E", "C"]],
    "cb": [["C", "B"]],
}
PHONES, RATE = ["sil", "A", "B", "C", "D", "E"], 8000
MEANS = 3 * np.random.default_rng(0).normal(size=(len(PHONES), 3, 6))


def say(words, rng):
    """Each frame's phone and state, and each word's start and end."""
    frames, times = [], []

    def add(phones, most):
        for phone in phones:
            for state in range(3):
                frames.extend([(PHONES.index(phone), state)] * rng.integers(2, most))

    add(["sil"], 8)
    for word in words:
        start = len(frames)
        add(LEXICON[word][rng.integers(len(LEXICON[word]))], 6)
        times.append((start / 100, len(frames) / 100))
        add(["sil"] * (rng.random() < 0.3), 6)
    add(["sil"], 8)
    return np.array(frames), times


def features(frames, rng, noise=1.0):
    return MEANS[tuple(frames.T)] + noise * rng.normal(size=(len(frames), 6))


def tones(frames, rng):
    phones, states = np.repeat(frames, RATE // 100, axis=0).T
    phase = 2 * np.pi * np.cumsum(550 * phones + 60 * states) / RATE
    return 0.3 * (phones > 0) * np.sin(phase) + 0.01 * rng.normal(size=len(phase))


def corpus(n, seed, render=features):
    """Utterances, their transcripts, and their words' times."""
    rng = np.random.default_rng(seed)
    transcripts = [rng.choice(list(LEXICON), rng.integers(2, 6)).tolist() for _ in range(n)]
    said = [say(words, rng) for words in transcripts]
    utterances = [render(frames, rng) for frames, _ in said]
    return utterances, list(map(" ".join, transcripts)), [times for _, times in said]
