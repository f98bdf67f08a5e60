"""mclust, through Rscript."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

PRELUDE = """
suppressMessages(library(mclust))
X <- as.matrix(read.table("X.txt"))
seconds <- function(job) sum(system.time(job)[1:2])
"""
SEARCH = """
cat(min(sapply(1:3, function(i) seconds(found <<- mclustBIC(X, verbose = FALSE)))), "")
for (K in 1:9) for (form in strsplit("{forms}", " ")[[1]])
    cat((found[K, form] + nMclustParams(form, ncol(X), K) * log(nrow(X))) / 2, "")
"""
ITERATION = """
z <- unmap(scan("labels.txt", quiet = TRUE))
stopping <- emControl()
stopping$tol[1] <- 1e-300
stopping$itmax[1] <- 5
cat(seconds(fit <- me(X, "{form}", z, control = stopping)), "")
cat(abs(attr(fit, "info")[[1]]), fit$loglik)
"""


def _run(script, **arrays):
    with tempfile.TemporaryDirectory() as folder:
        for name, array in arrays.items():
            np.savetxt(Path(folder, f"{name}.txt"), array)
        Path(folder, "job.R").write_text(PRELUDE + script)
        printed = subprocess.check_output(["Rscript", "job.R"], cwd=folder, text=True)
    return np.array(printed.replace("NA", "nan").split(), float)


def search(X, forms):
    """Return the CPU seconds of the default search, and its log-likelihoods, (9, len(forms))."""
    numbers = _run(SEARCH.format(forms=" ".join(forms)), X=X)
    return numbers[0], numbers[1:].reshape(9, -1)


def iteration(X, labels, form):
    """Return the CPU seconds of an iteration from a partition, and the last log-likelihood."""
    seconds, n_iter, log_likelihood = _run(ITERATION.format(form=form), X=X, labels=labels)
    return seconds / n_iter, log_likelihood
