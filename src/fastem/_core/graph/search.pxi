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
    Search* search, index token, double cutoff, bint is_silent, bint sums_paths
) noexcept nogil:
    """Follow a token's arcs into the silent states, or into the others."""
    cdef const int* bounds = search.firsts + 2 * search.trellis.tokens[token].state + is_silent
    cdef double value, score = search.scores[token - search.first_token]
    cdef const GraphArc* arc
    cdef Cell* cell
    cdef index i, word
    for i in range(bounds[0], bounds[1]):
        arc = search.arcs + i
        value = score + arc.log_weight + search.parameters[arc.parameter]
        if not value > cutoff:
            continue
        cell = search.cells + arc.target
        if cell.step != search.step:
            cell[0] = Cell(value, <int> token, <int> i, search.step, -1)
            if is_silent:
                word = arc.target >> 6
                search.waiting[word] |= <uint64_t> 1 << (arc.target & 63)
                search.first_waiting = min(search.first_waiting, word)
                search.last_waiting = max(search.last_waiting, word)
            else:
                search.reached[search.n_reached] = arc.target
                search.n_reached += 1
        elif value > cell.top:
            cell.top, cell.back, cell.arc = value, <int> token, <int> i
        if sums_paths:  # the target is a state until `add_other_paths`
            search.trellis.links[search.trellis.n_links] = Link(<int> token, arc.target, <int> i, 0)
            search.offers[search.trellis.n_links - search.first_link] = value
            search.trellis.n_links += 1


cdef inline void keep(
    Search* search, int state, int frame, double score, double lag, real emitted
) noexcept nogil:
    """Make a token of a state's cell."""
    cdef Cell* cell = search.cells + state
    cell.token = <int> search.trellis.n_tokens
    search.trellis.tokens[cell.token] = Token(
        state, frame, cell.back, cell.arc, <real> lag, emitted, 0
    )
    search.scores[cell.token - search.first_token] = score
    search.trellis.n_tokens += 1


cdef inline void follow_silent(
    Search* search, int frame, double cutoff, bint sums_paths
) noexcept nogil:
    """Go on from the frame's tokens through the silent states, from the lowest number up."""
    cdef index token, word
    cdef int state
    search.first_waiting, search.last_waiting = MOST_TOKENS, -1
    for token in range(search.first_token, search.trellis.n_tokens):
        offer(search, token, cutoff, True, sums_paths)
    word = search.first_waiting
    while word <= search.last_waiting:
        if not search.waiting[word]:
            word += 1
            continue
        state = <int> (64 * word + lowest_bit(search.waiting[word]))
        search.waiting[word] &= search.waiting[word] - 1
        keep(search, state, frame, search.cells[state].top, 0, 0)
        offer(search, search.trellis.n_tokens - 1, cutoff, True, sums_paths)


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
