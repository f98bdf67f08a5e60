# Forward-backward, and Viterbi's forward half, on logarithms over the allowed arcs alone.

cdef inline vec best_entry(
    Chain chain, const int64_t* sources, const vec* varying, const vec* previous, index state
) noexcept nogil:
    """Return the score of the best way into a state."""
    cdef vec best = splat(-INFINITY)
    cdef index arc
    for arc in range(chain.first_arc[state], chain.first_arc[state + 1]):
        best = vmax(previous[sources[arc] * WIDTH] + log_arc(chain.log_probabilities, varying, arc),
                    best)
    return best


cdef inline void advance_log(
    Lattice* lattice, Chain chain, index first, bint best_only, bint varies
) noexcept nogil:
    """Take one tile's steps. Alpha peaks at 0, and the scores give way to the predictions."""
    cdef const int64_t* sources = &chain.sources[0]
    cdef const real* log_probabilities = chain.log_probabilities
    cdef index arc, k, t, K = lattice.n_states
    cdef const vec* previous
    cdef const vec* varying
    cdef vec* alpha
    cdef vec* scores
    cdef vec predicted, total, top
    for t in range(first, first + WIDTH):
        previous, alpha = alpha_at(lattice, t - 1), alpha_at(lattice, t)
        scores, top = scores_at(lattice, t), splat(-INFINITY)
        varying = scores + lattice.arcs_offset if varies else NULL
        for k in range(K):
            predicted = best_entry(chain, sources, varying, previous, k)
            if not best_only and lanes_less(splat(-INFINITY), predicted):
                total = splat(0)
                for arc in range(chain.first_arc[k], chain.first_arc[k + 1]):
                    total += vexp(previous[sources[arc] * WIDTH]
                                  + log_arc(log_probabilities, varying, arc) - predicted)
                predicted += vlog(total)
            if t == 0:
                predicted = if_less(splat(0), lattice.fresh, lattice.start[k], predicted)
            alpha[k * WIDTH] = predicted + scores[k * WIDTH]
            scores[k * WIDTH] = predicted
            top = vmax(alpha[k * WIDTH], top)
        norms_at(lattice, t)[0] = top
        top = if_less(splat(-INFINITY), top, top, splat(0))
        for k in range(K):
            alpha[k * WIDTH] -= top
        copy_where_last(lattice, lattice.n_states, t, alpha, lattice.edges + LAST)


cdef void filter_log(Lattice* lattice) noexcept nogil:
    """Leave the filtered distributions in gamma."""
    cdef vec top
    cdef index t
    for t in range(lattice.n_steps):
        softmax_step(alpha_at(lattice, t), lattice.n_states, gamma_at(lattice, t), &top)


cdef void smooth_log(
    Lattice* lattice, Chain chain, vec* arc_sums, real* per_frame
) noexcept nogil:
    """Find gamma by sharing each state's posterior among the arcs into it.

    The shares are summed in `arc_sums`, and written to `per_frame` (frames, arcs) if it is given.
    They also take the place of log-probabilities that vary.
    """
    cdef index arc, k, t, lane, source, K = lattice.n_states
    cdef const vec* alpha
    cdef vec* gamma
    cdef vec* earlier
    cdef vec* varying
    cdef vec share, predicted
    fill(arc_sums, chain.n_arcs, 0)
    clear_step(gamma_at(lattice, lattice.n_steps - 1), K)
    for t in range(lattice.n_steps - 1, -1, -1):
        alpha, varying = alpha_at(lattice, t - 1), arcs_at(lattice, t)
        gamma, earlier = gamma_at(lattice, t), gamma_at(lattice, t - 1)
        copy_where_last(lattice, K, t, lattice.edges + CLOSING, gamma)
        clear_step(earlier, K)
        for k in range(K):
            if per_frame == NULL and varying == NULL and not lanes_less(splat(0), gamma[k * WIDTH]):
                continue
            predicted = scores_at(lattice, t)[k * WIDTH]
            for arc in range(chain.first_arc[k], chain.first_arc[k + 1]):
                source = chain.sources[arc] * WIDTH
                share = gamma[k * WIDTH] * vexp(
                    alpha[source] + log_arc(chain.log_probabilities, varying, arc) - predicted
                )
                earlier[source] += share
                arc_sums[arc] += share
                if varying != NULL:
                    varying[arc * WIDTH] = share
                if per_frame != NULL:
                    for lane in range(lattice.n_lanes):
                        if t < lattice.segments[lane].length:
                            per_frame[(lattice.segments[lane].first + t) * chain.n_arcs + arc] = (
                                lanes(&share)[lane]
                            )
