# One frame of a beam search.
#
# Each state first takes its best way in, as in Viterbi's algorithm. If all paths are wanted, the
# other ways are then added as ratios to the best, so that nothing underflows whatever the weights.

cdef struct Cell:  # what a state has been offered in the present step
    double top
    int back, arc
    int step   # the rest is stale unless this is the present one
    int token  # or -1 if it fell out of the beam

cdef struct Search:
    Trellis trellis
    const GraphArc* arcs
    const int* firsts
    const double* parameters
    int step
    Cell* cells
    int* reached       # the states that have been offered something in this step
    index n_reached
    uint64_t* waiting  # a bit for each silent state among them
    index first_waiting, last_waiting
    index first_token  # of the present frame
    double* scores     # of its tokens
    double* offers     # along its links
    index first_link
    real* ratios       # room for a value for each of its links or tokens


cdef inline void offer(
    Search* search, index first, index stop, double cutoff, bint is_silent, bint sums_paths
) noexcept nogil:
    """Follow some tokens' arcs into the silent states, or into the others."""
    cdef Search own = search[0]  # a copy, whose fields the compiler can keep in registers
    cdef const int* bounds
    cdef double value, score
    cdef const GraphArc* arc
    cdef index i, token, word, target
    cdef bint is_new
    for token in range(first, stop):
        bounds = own.firsts + 2 * own.trellis.tokens[token].state + is_silent
        for i in range(bounds[0], bounds[1]):
            arc, score = own.arcs + i, own.scores[token - own.first_token]
            value, target = score + arc.log_weight + own.parameters[arc.parameter], arc.target
            if not value > cutoff:
                continue
            is_new = improve(own.cells + target, value, <int> token, <int> i, own.step)
            if is_silent:
                word = target >> 6
                own.waiting[word] |= <uint64_t> 1 << (target & 63)
                own.first_waiting = min(own.first_waiting, word)
                own.last_waiting = max(own.last_waiting, word)
            else:
                own.reached[own.n_reached] = <int> target
                own.n_reached += is_new
            if sums_paths:  # the target is a state until `add_other_paths`
                own.trellis.links[own.trellis.n_links] = Link(<int> token, <int> target, <int> i, 0)
                own.offers[own.trellis.n_links - own.first_link] = value
                own.trellis.n_links += 1
    search.first_waiting, search.last_waiting = own.first_waiting, own.last_waiting
    search.n_reached, search.trellis.n_links = own.n_reached, own.trellis.n_links


cdef inline bint improve(Cell* cell, double value, int token, int arc, int step) noexcept nogil:
    """Keep the better way in, without a branch to mispredict. Return whether it is the first."""
    cdef double[2] handicaps = [0, INFINITY]
    cdef bint is_new = cell.step != step
    cdef double top = cell.top - handicaps[is_new]
    cdef int mask = -(<int> (value > top))
    cell.top, cell.step = max(value, top), step
    cell.back ^= (cell.back ^ token) & mask
    cell.arc ^= (cell.arc ^ arc) & mask
    return is_new


cdef inline void keep(
    Search* search, int state, int frame, double score, double lag, real emitted, bint is_kept
) noexcept nogil:
    """Make a token of a state's cell. One that is not kept is written over by the next."""
    cdef Cell* cell = search.cells + state
    cdef index token = search.trellis.n_tokens
    search.trellis.tokens[token] = Token(state, frame, cell.back, cell.arc, <real> lag, emitted, 0)
    search.scores[token - search.first_token] = score
    cell.token, search.trellis.n_tokens = <int> token | (<int> is_kept - 1), token + is_kept


cdef inline void follow_silent(
    Search* search, int frame, double cutoff, bint sums_paths
) noexcept nogil:
    """Go on from the frame's tokens through the silent states, from the lowest number up."""
    cdef index word
    cdef int state
    search.first_waiting, search.last_waiting = MOST_TOKENS, -1
    offer(search, search.first_token, search.trellis.n_tokens, cutoff, True, sums_paths)
    word = search.first_waiting
    while word <= search.last_waiting:
        if not search.waiting[word]:
            word += 1
            continue
        state = <int> (64 * word + lowest_bit(search.waiting[word]))
        search.waiting[word] &= search.waiting[word] - 1
        keep(search, state, frame, search.cells[state].top, 0, 0, True)
        offer(
            search, search.trellis.n_tokens - 1, search.trellis.n_tokens, cutoff, True, sums_paths
        )


cdef void add_other_paths(Search* search) noexcept nogil:
    """Raise the scores of the frame's tokens from their best paths to the sums over all."""
    cdef Token* tokens = search.trellis.tokens
    cdef Link* links = search.trellis.links + search.first_link
    cdef real* ratios = search.ratios
    cdef const Cell* cell
    cdef index i, n = 0, first = search.first_token
    for i in range(search.trellis.n_links - search.first_link):
        cell = search.cells + links[i].target
        links[n] = Link(links[i].source, cell.token, links[i].arc, 0)
        ratios[n] = <real> (search.offers[i] - cell.top)
        n += cell.token >= 0
    search.trellis.n_links = search.first_link + n
    for i in range(ceil_div(n, LANES)):
        (<vec*> ratios)[i] = vexp((<vec*> ratios)[i])
    for i in range(n):
        if links[i].source >= first:  # whose own other paths are not yet in its score
            ratios[i] *= tokens[links[i].source].mass
        tokens[links[i].target].mass += ratios[i]
    for i in range(n):
        links[i].share = ratios[i] / tokens[links[i].target].mass

    n = search.trellis.n_tokens - first
    for i in range(n):
        ratios[i] = tokens[first + i].mass
    for i in range(ceil_div(n, LANES)):
        (<vec*> ratios)[i] = vlog((<vec*> ratios)[i])
    for i in range(n):
        search.scores[i] += ratios[i]
