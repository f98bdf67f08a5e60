# What a segment does to any distribution that enters it: T[i, j] is the probability of its frames
# and of its last state being j, given state i before it. Multiplying these matrices up gives the
# distributions at the cuts, however slowly the chain forgets.
#
# Each lane has its own T, up to a factor. Its rows lie WIDTH to a tile, like steps in a lattice.

cdef inline index transfer_size(index K) noexcept nogil:
    return ceil_div(K, WIDTH) * K * WIDTH


cdef inline vec* transfer_row(vec* matrix, index i, index K) noexcept nogil:
    return matrix + <size_t> i // WIDTH * K * WIDTH + <size_t> i % WIDTH


cdef void open_transfer(vec* matrix, index K, bint best_only) noexcept nogil:
    cdef index i
    fill(matrix, transfer_size(K), -INFINITY if best_only else 0)
    for i in range(K):
        transfer_row(matrix, i, K)[i * WIDTH] = splat(0 if best_only else 1)


cdef void advance_transfer(
    Lattice* lattice, Chain chain, index first, vec* matrix, bint best_only
) noexcept nogil:
    """Take one tile's steps: on scaled probabilities or, for best paths only, on logarithms."""
    cdef index K = lattice.n_states
    cdef vec* varying = arcs_at(lattice, first)
    cdef index i
    if varying != NULL:
        for i in range(0 if best_only else chain.n_arcs * WIDTH):
            varying[i] = vexp(varying[i])
        transfer_states(lattice, chain, first, matrix, best_only, K, varying)
    elif best_only:
        transfer_states(lattice, chain, first, matrix, True, K, NULL)
    elif K == 2:
        transfer_states(lattice, chain, first, matrix, False, 2, NULL)
    elif K == 3:
        transfer_states(lattice, chain, first, matrix, False, 3, NULL)
    else:
        transfer_states(lattice, chain, first, matrix, False, K, NULL)


cdef inline void multiply_arcs(
    Chain chain, const vec* probabilities, const vec* x, vec* out
) noexcept nogil:
    """Do as `multiply`, with each lane's own probabilities on the arcs."""
    cdef vec total
    cdef index arc, k
    for k in range(chain.n_states):
        total = splat(0)
        for arc in range(chain.first_arc[k], chain.first_arc[k + 1]):
            total += x[chain.sources[arc] * WIDTH] * probabilities[arc * WIDTH]
        out[k * WIDTH] = total


cdef inline void transfer_states(
    Lattice* lattice, Chain chain, index first, vec* matrix, bint best_only, index K,
    vec* varying,
) noexcept nogil:
    cdef vec* emitted = scores_at(lattice, first)
    cdef vec* predicted = emitted + K * WIDTH
    cdef const vec* arcs
    cdef vec* row
    cdef vec top[WIDTH]
    cdef vec totals[WIDTH]
    cdef vec entry, highest = splat(-INFINITY), lengths = lattice.lengths
    cdef index i, k, t
    if not best_only:
        find_top(emitted, K, top)
        exp_rows_below(emitted, K, top, totals)
    for t in range(WIDTH):
        arcs = NULL if varying == NULL else varying + t
        for i in range(K):
            row = transfer_row(matrix, i, K)
            if not best_only and arcs != NULL:
                multiply_arcs(chain, arcs, row, predicted)
            elif not best_only:
                multiply(chain.matrix, K, row, predicted)
            for k in range(K if best_only else 0):
                predicted[k * WIDTH] = best_entry(chain, &chain.sources[0], arcs, row, k)
            for k in range(K):
                entry = predicted[k * WIDTH]
                if first + t == 0:
                    entry = if_less(splat(0), lattice.fresh, lattice.start[k], entry)
                entry = (entry + emitted[k * WIDTH + t] if best_only
                         else entry * emitted[k * WIDTH + t])
                row[k * WIDTH] = if_less(splat(first + t), lengths, entry, row[k * WIDTH])
    for i in range(K):
        for k in range(K):
            highest = vmax(transfer_row(matrix, i, K)[k * WIDTH], highest)
    entry = splat(1) / vmax(highest, splat(TINY))
    for i in range(K):
        row = transfer_row(matrix, i, K)
        for k in range(K):
            row[k * WIDTH] = row[k * WIDTH] - highest if best_only else row[k * WIDTH] * entry


cdef void write_transfer(
    const Lattice* lattice, vec* matrix, bint best_only, double* out
) noexcept nogil:
    """Write log T for each lane."""
    cdef index i, k, lane, K = lattice.n_states
    cdef vec entry
    for i in range(K):
        for k in range(K):
            entry = transfer_row(matrix, i, K)[k * WIDTH]
            entry = vmax(entry, splat(-INFINITY)) if best_only else vlog(entry)
            for lane in range(lattice.n_lanes):
                out[(lane * K + i) * K + k] = lanes(&entry)[lane]


cdef void carry(
    const double* source, const double* matrix, index row_step, index column_step, index K,
    bint best_only, double* out,
) noexcept nogil:
    """out = source @ matrix, all in logarithms and up to a factor."""
    cdef index i, k
    cdef double top, total
    for k in range(K):
        top, total = -INFINITY, 0
        for i in range(K):
            top = max(top, source[i] + matrix[i * row_step + k * column_step])
        for i in range(0 if best_only or top == -INFINITY else K):
            total += exp(source[i] + matrix[i * row_step + k * column_step] - top)
        out[k] = top + log(max(total, 1))
    normalise_logs(out, K, best_only)


cdef void normalise_logs(double* values, index K, bint best_only) noexcept nogil:
    """Make the probabilities sum to 1 or, for best paths only, peak at 1."""
    cdef index k
    cdef double top = -INFINITY, total = 0
    for k in range(K):
        top = max(top, values[k])
    if top > -INFINITY:
        for k in range(0 if best_only else K):
            total += exp(values[k] - top)
        top += log(max(total, 1))
        for k in range(K):
            values[k] -= top


def join_transfers(Chain chain not None, const double[:, :, ::1] transfers not None,
                   const int64_t[:, ::1] table not None, bint best_only,
                   double[:, :, ::1] cuts not None):
    """Fill in the cuts between segments, which come in order of time. Cut i follows segment i."""
    cdef index i, k, best, n = table.shape[0], K = chain.n_states
    require(transfers.shape[0] == n <= cuts.shape[1] and table.shape[1] * 8 == sizeof(Segment)
            and transfers.shape[1] == transfers.shape[2] == cuts.shape[2] == K
            and cuts.shape[0] == 2, "transfers")
    cdef const Segment* segments = <const Segment*> &table[0, 0]
    cdef double[:, ::1] beta = np.zeros((n, K))
    for i in range(n):
        carry(&cuts[0, i - 1, 0] if i and segments[i].before >= 0 else &beta[i, 0],
              &transfers[i, 0, 0], K, 1, K, best_only, &cuts[0, i, 0])
    for i in range(n - 1, -1, -1):
        for k in range(K if segments[i].ending == FINAL else 0):
            beta[i, k] = chain.log_end[k]
        if segments[i].ending == CUT and i + 1 < n:
            carry(&beta[i + 1, 0], &transfers[i + 1, 0, 0], 1, K, K, best_only, &beta[i, 0])
        best = 0
        for k in range(K):
            cuts[1, i, k] = cuts[0, i, k] + beta[i, k]
            best = k if cuts[1, i, k] > cuts[1, i, best] else best
        normalise_logs(&cuts[1, i, 0], K, False)
        for k in range(K):
            cuts[1, i, k] = k == best if best_only else exp(cuts[1, i, k])
