"""mhsmm, through Rscript."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

SCRIPT = """
suppressMessages(library(mhsmm))
read <- function(name) unname(as.matrix(read.table(name)))
x <- c(read("X"))
data <- structure(list(x = x, N = length(x)), class = "hsmm.data")
means <- c(read("means"))
stays <- read("masses")
model <- hsmmspec(c(read("start")), read("jumps"), list(mu = means, sigma = 0 * means + 1),
                  list(d = stays, type = "nonparametric"), dnorm.hsmm)
seconds <- function(n) system.time(
    fit <<- hsmmfit(data, model, mstep.norm, M = nrow(stays), maxit = n))[["user.self"]]
invisible(capture.output({short <- min(seconds(1), seconds(1)); long <- seconds(5)}))
cat(format(c(fit$loglik[1], (long - short) / (length(fit$loglik) - 1)), digits = 15))
"""


def iteration(X, means, start, jumps, masses):
    """Return the first log-likelihood and the CPU seconds of an iteration, for variances of 1.

    `masses`, (M, K), has the probabilities of stays of 1 to M frames.
    """
    arrays = {"X": X, "means": means, "start": start, "jumps": jumps, "masses": masses}
    with tempfile.TemporaryDirectory() as folder:
        for name, values in arrays.items():
            np.savetxt(Path(folder, name), values)
        Path(folder, "fit.R").write_text(SCRIPT)
        return tuple(map(float, subprocess.check_output(["Rscript", "fit.R"], cwd=folder).split()))
