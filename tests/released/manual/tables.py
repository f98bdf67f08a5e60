# The code blocks of docs/tables.md in version 0.1.0. Do not edit.

from pathlib import Path

import fastem
from fastem.io import read_table

Path("runs.csv").write_text("Lab 4\n\nrun;size;mass\na;1,5;20\na;2,5;\nb;1,75;31\nb;3;27\n")
table = read_table("runs.csv", sequence="run")
table.values, table.columns, table.notes  # (4, 2) with a NaN; size and mass; the title was skipped

gmm = fastem.GaussianMixture(covariance_type="diag").fit(table)  # keeps the names
hmm = fastem.GaussianHMM().fit(table.sequences())
gmm.score(read_table("runs.csv", like=gmm.feature_names_in_))  # finds them in any order
