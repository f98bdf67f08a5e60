# cython: language_level=3, wraparound=False, cdivision=True, auto_pickle=False, binding=False
"""Every kernel, compiled once for each instruction set and precision.

Frames lie across the vector lanes. A *tile* is WIDTH vectors of frames, and an array with one
value per frame of a tile and per row (a feature, say, or a component) is laid out as
``array[row * WIDTH + vector]``.
"""

cimport cython

include "vector.pxi"
include "memory.pxi"
include "rows.pxi"
include "tile.pxi"
include "transpose.pxi"
include "pieces.pxi"
include "sweep.pxi"
include "blas.pxi"

include "emissions/emission.pxi"
include "gaussian/exact.pxi"
include "gaussian/base.pxi"
include "gaussian/narrow.pxi"
include "gaussian/diagonal_lanes.pxi"
include "gaussian/diagonal_frames.pxi"
include "gaussian/diagonal.pxi"
include "gaussian/missing.pxi"
include "gaussian/completion.pxi"
include "gaussian/full_scores.pxi"
include "gaussian/full_moments.pxi"
include "gaussian/full_missing.pxi"
include "gaussian/full.pxi"
include "gaussian/low_rank.pxi"
include "emissions/student.pxi"
include "emissions/linear.pxi"
include "emissions/categorical.pxi"
include "emissions/composite.pxi"

include "frames.pxi"
include "posteriors.pxi"
include "shortlist/shortlist.pxi"
include "shortlist/screen.pxi"
include "shortlist/diagonal.pxi"
include "shortlist/full.pxi"
include "mixture.pxi"

include "hmm/panels.pxi"
include "hmm/chain.pxi"
include "hmm/lattice.pxi"
include "hmm/scaled.pxi"
include "hmm/logarithmic.pxi"
include "hmm/paths.pxi"
include "hmm/transfer.pxi"
include "hmm/logit.pxi"
include "hmm/steps.pxi"
include "hmm/sequences.pxi"
include "graph/graph.pxi"
include "mmi.pxi"

include "subspace/scatter.pxi"
include "subspace/factors.pxi"
include "subspace/pooled.pxi"
include "subspace/sparse.pxi"
include "subspace/trials.pxi"
include "subspace/rows.pxi"
include "subspace/utterances.pxi"

include "matrices.pxi"
include "updates.pxi"
include "anderson.pxi"
include "kmeans.pxi"
include "sampling.pxi"
include "scan.pxi"
