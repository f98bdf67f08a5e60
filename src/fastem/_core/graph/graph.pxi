# Inference on graphs: a beam search that builds a lattice, and the pass that runs it.

include "arcs.pxi"
include "lattice.pxi"
include "search.pxi"
include "pass.pxi"
