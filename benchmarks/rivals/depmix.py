"""depmixS4, through Rscript."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

SCRIPT = """
suppressMessages(library(depmixS4))
set.seed(0)
model <- depmix({formulas}, data = read.csv("data.csv"), nstates = {K})
seconds <- function(n) system.time(fit(model, verbose = FALSE, emcontrol = em.control(
    maxit = n, tol = 0, random.start = TRUE)))[["user.self"]]
invisible(capture.output(taken <- seconds(6) - seconds(1)))
cat(taken / 5)
"""


def iteration_time(X, Z, K, formulas="x ~ 1, transition = ~ {}"):
    """Return the CPU seconds of an iteration. The formulas have a place for the covariates."""
    names = [f"z{j}" for j in range(Z.shape[1])]
    with tempfile.TemporaryDirectory() as folder:
        header = {"header": ",".join(["x", *names]), "comments": ""}
        np.savetxt(Path(folder, "data.csv"), np.hstack([X, Z]), delimiter=",", **header)
        script = SCRIPT.format(K=K, formulas=formulas.format(" + ".join(names)))
        Path(folder, "fit.R").write_text(script)
        return float(subprocess.check_output(["Rscript", "fit.R"], cwd=folder))
