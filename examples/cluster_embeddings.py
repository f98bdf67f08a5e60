"""Cluster embeddings by cosine similarity, and find the items that fit no cluster.

    python examples/cluster_embeddings.py

The items are the handwritten digits that scikit-learn ships, and their principal components stand
in for a neural network's embeddings. It writes cluster_embeddings.png.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize

import fastem
from fastem.emissions import VonMisesFisher

N_CLUSTERS = 20


def is_majority(clusters, digits):
    """Return whether each item has the commonest digit of its cluster."""
    return pd.crosstab(clusters, digits).idxmax(axis=1)[clusters].to_numpy() == digits


def draw(images, digits, clusters, scores, tails):
    """Draw a column for each cluster: its mean, and its best and worst fitting members."""
    figure, axes = plt.subplots(3, N_CLUSTERS, figsize=(10, 2.3), layout="constrained")
    order = pd.crosstab(clusters, digits).idxmax(axis=1).sort_values(kind="stable").index
    for column, cluster in zip(axes.T, order, strict=True):
        members = np.flatnonzero(clusters == cluster)
        best, worst = members[scores[members].argsort()[[-1, 0]]]
        shown = images[members].mean(axis=0), images[best], images[worst]
        for ax, image in zip(column, shown, strict=True):
            ax.imshow(image, cmap="Greys")
            ax.set(xticks=[], yticks=[])
        column[0].set_title(len(members), size=10)
        if tails[worst] < 0.001:
            column[2].spines[:].set(color="C3", linewidth=2)
    for ax, name in zip(axes[:, 0], ["mean", "best fit", "worst fit"], strict=True):
        ax.set_ylabel(name, rotation=0, ha="right", va="center")
    figure.suptitle("The clusters and their sizes. A red frame marks an outlier.")
    figure.savefig("cluster_embeddings.png", dpi=90)


def main(sizes=(10, 20, 40, 60, 80)):
    data = load_digits()
    embeddings = normalize(PCA(32, random_state=0).fit_transform(data.data))

    model = fastem.Mixture(VonMisesFisher(), random_state=0)
    choice = fastem.select(model, embeddings, n_components=sizes)
    table = pd.DataFrame(choice.table_)[["n_components", "bic"]]
    kmeans = [KMeans(size, n_init=10, random_state=0).fit(embeddings) for size in sizes]
    for name, fits in {"purity": choice.estimators_, "k-means": kmeans}.items():
        table[name] = [is_majority(fit.predict(embeddings), data.target).mean() for fit in fits]
    print(table.round(3).to_string(index=False))

    mixture = choice.estimators_[sizes.index(N_CLUSTERS)]
    clusters = mixture.predict(embeddings)
    is_sure = mixture.predict_proba(embeddings).max(axis=1) > 0.99
    tails = mixture.tail_probabilities(embeddings, random_state=0)
    kinds = np.select([tails < 0.001, is_sure], ["outlier", "sure"], "unsure")
    purity = pd.Series(is_majority(clusters, data.target)).groupby(kinds).agg(["size", "mean"])
    print(purity.round(3))

    draw(data.images, data.target, clusters, mixture.score_samples(embeddings), tails)
    return purity["mean"]


if __name__ == "__main__":
    main()
