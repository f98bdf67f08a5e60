# The lattice of a group of segments, one to a lane.
#
# A segment is a sequence, or a stretch of one. Stretches meet at numbered *cuts*, where the
# filtered distribution is handed forward and the smoothed one back. A tile is WIDTH steps of
# the group, so the values for one step lie WIDTH vectors apart.

cpdef enum Ending:
    FINAL  # the sequence ends here
    OPEN   # what follows is unknown
    CUT    # what follows is summed up in the smoothed distribution at the cut

cdef struct Segment:
    int64_t first, length
    int64_t before, after  # cuts, or -1
    int64_t ending, sequence

cdef struct Lattice:
    index n_states, n_lanes, n_steps, shortest
    const Segment* segments[LANES]  # spare lanes repeat the last segment, at no weight
    index firsts[LANES]             # frames
    index lasts[LANES]
    double log_likelihoods[LANES]
    vec lengths, weights
    vec fresh        # 1 where the segment starts a sequence
    vec least_mass   # of any state's prediction, in the scaled recursion
    vec factors      # of the likelihood there, whose logarithm is yet to be taken
    vec* tiles       # each: scores, alpha, gamma, two rows of norms, memo, columns
    index tile_size
    index arcs_offset  # in a tile, of the arcs' log-probabilities if they vary; or else 0
    vec* step_sums     # for the emission that scores those
    vec* step_scratch
    vec* start       # (K,): each lane's start probabilities, or in the log domain their logarithms
    int* live        # the states with any posterior in a tile
    vec* edges       # (K, WIDTH), with a slot for each of the four below

cdef enum:
    ENTRY    # alpha before the first step
    LAST     # alpha at each lane's last step
    CLOSING  # gamma there
    HANDED   # gamma before the first step


cdef inline bint keeps_columns(Emission emission) noexcept nogil:
    """Wide frames are transposed again for accumulating: they would crowd out the cache."""
    return emission.n_features <= 16 + emission.n_components


cdef index tile_size(Emission emission) noexcept nogil:
    cdef index n_columns = emission.n_features if keeps_columns(emission) else 0
    return (3 * emission.n_components + 2 + n_columns) * WIDTH + emission.n_memo


cpdef double step_work(Emission emission, index n_arcs):
    """Return the rough number of vector operations in one step of a group."""
    return 2 * emission.cost + 4 * n_arcs + 150


def lattice_bytes(Emission emission not None):
    """Return the memory that a thread needs for each step of the longest segment."""
    return tile_size(emission) * sizeof(vec) // WIDTH


cdef inline vec* scores_at(const Lattice* lattice, index t) noexcept nogil:
    return lattice.tiles + <size_t> t // WIDTH * lattice.tile_size + <size_t> t % WIDTH


cdef inline vec* alpha_at(const Lattice* lattice, index t) noexcept nogil:
    return lattice.edges + ENTRY if t < 0 else scores_at(lattice, t) + lattice.n_states * WIDTH


cdef inline vec* gamma_at(const Lattice* lattice, index t) noexcept nogil:
    if t < 0:
        return lattice.edges + HANDED
    return scores_at(lattice, t) + 2 * lattice.n_states * WIDTH


cdef inline vec* norms_at(const Lattice* lattice, index t) noexcept nogil:
    """What step t adds to the log-likelihood; WIDTH further on, the scale that it applied."""
    return scores_at(lattice, t) + 3 * lattice.n_states * WIDTH


cdef inline vec* arcs_at(const Lattice* lattice, index t) noexcept nogil:
    """The log-probabilities of the arcs into step t, or NULL if they are the chain's own."""
    return scores_at(lattice, t) + lattice.arcs_offset if lattice.arcs_offset else NULL


cdef inline vec log_arc(const real* fixed, const vec* varying, index arc) noexcept nogil:
    return splat(fixed[arc]) if varying == NULL else varying[arc * WIDTH]


cdef inline void copy_where_last(
    const Lattice* lattice, index n_states, index t, const vec* source, vec* target
) noexcept nogil:
    """Copy one step's values in the lanes that end at step t."""
    cdef index k
    if t + 1 >= lattice.shortest:
        for k in range(n_states):
            target[k * WIDTH] = if_equal(lattice.lengths, splat(t + 1), source[k * WIDTH],
                                         target[k * WIDTH])


cdef inline void clear_step(vec* values, index n_states) noexcept nogil:
    cdef index k
    for k in range(n_states):
        values[k * WIDTH] = splat(0)


cdef inline vec softmax_step(const vec* logs, index n_states, vec* out, vec* top) noexcept nogil:
    """Normalise one step's log values into probabilities. Return the log of their total."""
    cdef vec total = splat(0)
    cdef index k
    top[0] = splat(-INFINITY)
    for k in range(n_states):
        top[0] = vmax(logs[k * WIDTH], top[0])
    for k in range(n_states):
        out[k * WIDTH] = vexp(logs[k * WIDTH] - top[0])
        total += out[k * WIDTH]
    cdef vec scale = splat(1) / vmax(total, splat(1))
    for k in range(n_states):
        out[k * WIDTH] *= scale
    return top[0] + vlog(total)
