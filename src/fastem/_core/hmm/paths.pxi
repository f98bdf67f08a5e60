# Walking back through a log-domain lattice: the best path, or one drawn from the posterior.
#
# `uniforms` has a draw for each frame, or is NULL for the best path.

cdef inline index closing_state(const Lattice* lattice, index lane, double uniform) noexcept nogil:
    """Draw the last state or, for a negative `uniform`, take the likeliest."""
    cdef const real* closing = lanes(lattice.edges + CLOSING) + lane
    cdef index k, state = 0
    cdef double left = uniform * lanes(&lattice.weights)[lane]
    for k in range(lattice.n_states):
        if uniform < 0:
            state = k if closing[k * TILE] > closing[state * TILE] else state
        elif left >= 0 and closing[k * TILE] > 0:
            state, left = k, left - closing[k * TILE]
    return state


cdef inline index best_arc(
    Chain chain, const real* logs, index step, const real* alpha, index state
) noexcept nogil:
    """The arcs' log-probabilities lie `step` apart."""
    cdef const int64_t* sources = &chain.sources[0]
    cdef index arc, chosen = chain.first_arc[state]
    cdef real value, best = -INFINITY
    for arc in range(chosen, chain.first_arc[state + 1]):
        value = alpha[sources[arc] * TILE] + logs[arc * step]
        chosen += (arc - chosen) & -<index> (value > best)  # a branch would be mispredicted
        best = value if value > best else best
    return chosen if best > -INFINITY else -1


cdef inline index drawn_arc(
    Chain chain, const real* logs, index step, const real* alpha, index state, real predicted,
    double left,
) noexcept nogil:
    cdef index arc, chosen = -1
    cdef double share
    for arc in range(chain.first_arc[state], chain.first_arc[state + 1]):
        share = exp(alpha[chain.sources[arc] * TILE] + logs[arc * step] - predicted)
        if share > 0:
            chosen, left = arc, left - share
            if left < 0:
                break
    return chosen


cdef void walk_back(
    Lattice* lattice, Chain chain, const double* uniforms, int64_t* path, double* counts
) noexcept nogil:
    """Write the states to `path`. With `counts`, add the arcs to them and put the path in gamma.

    With `counts`, the arcs that were taken also replace log-probabilities that vary.
    """
    cdef index states[LANES]
    cdef index t, lane, arc, frame, state
    cdef const Segment* segment
    cdef const real* alpha
    cdef const real* logs = chain.log_probabilities
    cdef real* varying
    cdef index i, step = TILE if lattice.arcs_offset else 1
    clear_step(gamma_at(lattice, -1), lattice.n_states)
    for t in range(lattice.n_steps - 1, -1, -1):
        alpha, varying = lanes(alpha_at(lattice, t - 1)), lanes(arcs_at(lattice, t))
        if counts != NULL:
            clear_step(gamma_at(lattice, t), lattice.n_states)
        for lane in range(lattice.n_lanes):
            segment = lattice.segments[lane]
            if t >= segment.length:
                break
            frame = segment.first + t
            if t == segment.length - 1:
                states[lane] = closing_state(lattice, lane, uniforms[frame] if uniforms else -1)
            state = states[lane]
            if path != NULL:
                path[frame] = state
            if counts != NULL:
                lanes(gamma_at(lattice, t))[state * TILE + lane] = lanes(&lattice.weights)[lane]
            if varying != NULL:
                logs = varying + lane
            if uniforms == NULL or frame == 0:
                arc = best_arc(chain, logs, step, alpha + lane, state)
            else:
                arc = drawn_arc(chain, logs, step, alpha + lane, state,
                                lanes(scores_at(lattice, t))[state * TILE + lane],
                                uniforms[frame - 1])
            if varying != NULL and counts != NULL:
                for i in range(chain.n_arcs):
                    varying[i * TILE + lane] = lanes(&lattice.weights)[lane] if i == arc else 0
            if arc < 0:  # the start of a sequence, or no path at all
                continue
            states[lane] = chain.sources[arc]
            if counts != NULL:
                counts[arc] += lanes(&lattice.weights)[lane]
            if t == 0:
                lanes(gamma_at(lattice, -1))[states[lane] * TILE + lane] = 1
