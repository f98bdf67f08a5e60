"""Learn word vectors from the text of Python's own help topics.

A row is a word and a neighbour, and log u = log p(word) + log p(neighbour) + a . b, where a and b
are their vectors. Z is a sum over all pairs of words, which is never taken.
"""

import re
from collections import Counter
from pydoc_data.topics import topics

import numpy as np
import scipy.sparse

import fastem

N_WORDS, N_DIMENSIONS, WINDOW = 600, 16, 2


def read_pairs():
    """Return the commonest words, and the pairs of them, (n, 2), that occur close together."""
    lines = dict.fromkeys("\n".join(topics.values()).lower().splitlines())  # topics overlap
    text = re.findall(r"[a-z]+", " ".join(lines))
    words = [word for word, _ in Counter(text).most_common(N_WORDS)]
    numbers = {word: number for number, word in enumerate(words)}
    text = np.array([numbers.get(word, -1) for word in text])
    pairs = np.vstack([np.column_stack([text[:-d], text[d:]]) for d in range(1, WINDOW + 1)])
    pairs = pairs[(pairs >= 0).all(axis=1)]
    return words, np.vstack([pairs, pairs[:, ::-1]])


def look_up(X, coef):
    """Return where in the table each pair's vectors are, (n, 2), and the vectors, (n, 2, d)."""
    rows = X.astype(int) + np.array([0, N_WORDS])
    return rows, coef.reshape(-1, N_DIMENSIONS)[rows]


def log_density(X, coef):
    vectors = look_up(X, coef)[1]
    return np.einsum("nd,nd->n", vectors[:, 0], vectors[:, 1])


def gradient(X, coef):
    """The slope for each vector is the other vector, and 0 for the rest of the table."""
    rows, vectors = look_up(X, coef)
    columns = rows[:, :, None] * N_DIMENSIONS + np.arange(N_DIMENSIONS)
    starts = np.arange(len(X) + 1) * 2 * N_DIMENSIONS
    entries = vectors[:, ::-1].ravel(), columns.ravel(), starts
    return scipy.sparse.csr_array(entries, shape=(len(X), len(coef)))


def main():
    words, pairs = read_pairs()
    independent = fastem.Mixture(fastem.emissions.Categorical()).fit(pairs)
    model = fastem.NoiseContrastive(
        log_density=log_density,
        gradient=gradient,
        coef_init=np.random.default_rng(0).normal(0, 0.1, 2 * N_WORDS * N_DIMENSIONS),
        log_base=independent.score_samples,
        noise=independent,
        noise_ratio=3,
        penalty=3.0,
        batch_size=2048,
        random_state=0,
    ).fit(pairs)
    gain = model.score(pairs) - independent.score(pairs)
    print(f"{len(pairs)} pairs, {model.n_iter_} epochs, {gain:.2f} nats a pair above independence")

    vectors = model.coef_.reshape(-1, N_DIMENSIONS)[:N_WORDS]
    vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    nearest = {}
    for word in ("true", "list", "left", "integer", "raise", "global"):
        order = np.argsort(-vectors @ vectors[words.index(word)])
        nearest[word] = [words[i] for i in order[1:6]]
        print(f"{word:8} {' '.join(nearest[word])}")
    return nearest


if __name__ == "__main__":
    main()
