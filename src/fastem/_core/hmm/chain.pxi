# A Markov chain, as its allowed arcs sorted by target.

cdef class Chain:
    cdef readonly index n_states, n_arcs
    cdef readonly bint is_dense  # the matrices of the scaled recursion are there
    cdef const int64_t[::1] sources
    cdef const double[::1] probabilities
    cdef index* first_arc        # (K + 1): the arcs into each state
    cdef real* log_probabilities
    cdef real* log_start
    cdef real* log_end
    cdef real* start
    cdef real* matrix            # packed for `multiply`
    cdef real* transposed
    cdef Memory memory

    def __init__(self, const double[::1] start, const int64_t[::1] sources,
                 const int64_t[::1] targets, const double[::1] probabilities,
                 const double[::1] end, bint is_dense):
        cdef index arc, k, K = start.shape[0], n = sources.shape[0]
        require(targets.shape[0] == n, "arcs")
        self.n_states, self.n_arcs, self.is_dense = K, n, is_dense
        self.sources, self.probabilities = sources, probabilities
        self.memory = Memory()
        self.start = self.memory.converted(start, K)
        self.log_start = self.memory.logarithms(start, K)
        self.log_end = self.memory.reals(K) if end is None else self.memory.logarithms(end, K)
        self.log_probabilities = self.memory.logarithms(probabilities, n)
        self.first_arc = <index*> self.memory.take((K + 1) * sizeof(index))
        cdef double* dense
        arc = 0
        for k in range(K):
            self.first_arc[k] = arc
            while arc < n and targets[arc] == k and 0 <= sources[arc] < K:
                arc += 1
        self.first_arc[K] = arc
        require(arc == n, "order of the arcs")
        if is_dense:
            dense = <double*> memset(self.memory.take(K * K * 8), 0, K * K * 8)
            for arc in range(n):
                dense[sources[arc] * K + targets[arc]] = probabilities[arc]
            self.matrix, self.transposed = self.memory.reals(K * K), self.memory.reals(K * K)
            pack_panels(dense, K, K, 1, self.matrix)
            pack_panels(dense, K, 1, K, self.transposed)
