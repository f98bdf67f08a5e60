# What a search leaves behind: the states that were alive in each frame, and the arcs between them.

from libc.stdlib cimport realloc

cdef enum:
    MOST_TOKENS = 1 << 30  # and links; they are numbered by an int

cdef struct Token:  # a state in a frame
    int state, frame  # a silent state has the frame before it
    int back, arc     # the best way in: a token, and the arc from it
    real lag          # behind the frame's best token
    real emitted      # the frame's log-density
    real mass         # in the end, the posterior

cdef struct Link:  # an arc between tokens
    int source, target, arc
    real share  # of the target's probability; in the end, the posterior

cdef struct Trellis:
    Token* tokens  # each after those that lead to it
    Link* links    # likewise
    index n_tokens, n_links, token_room, link_room


cdef bint make_room(void** items, index* room, index needed, size_t size) noexcept nogil:
    """Enlarge an array if it needs it. Return False if there is no memory for that."""
    if needed <= room[0]:
        return True
    cdef void* larger = realloc(items[0], 2 * needed * size) if needed < MOST_TOKENS else NULL
    if larger != NULL:
        items[0], room[0] = larger, 2 * needed
    return larger != NULL


cdef void drop_dead_ends(Trellis* trellis, index first_alive) noexcept nogil:
    """Keep only the best paths to the last tokens. They merge, so about one is left a frame."""
    cdef Token* tokens = trellis.tokens
    cdef index i, n_kept = 0
    for i in range(trellis.n_tokens):
        tokens[i].mass = i >= first_alive
    for i in range(trellis.n_tokens - 1, 0, -1):
        if tokens[i].mass:
            tokens[tokens[i].back].mass = 1
    cdef int* numbers = <int*> malloc(trellis.n_tokens * sizeof(int))
    if numbers == NULL:
        return
    for i in range(trellis.n_tokens):
        numbers[i] = <int> n_kept
        if tokens[i].mass:
            tokens[n_kept] = tokens[i]
            tokens[n_kept].back = numbers[tokens[i].back]
            n_kept += 1
    trellis.n_tokens = n_kept
    free(numbers)


cdef void trace_best(Trellis* trellis, index last) noexcept nogil:
    """Give a posterior of 1 to the tokens on the best path to `last`, and 0 to the others."""
    cdef index i
    for i in range(trellis.n_tokens):
        trellis.tokens[i].mass = 0
    while last:
        trellis.tokens[last].mass = 1
        last = trellis.tokens[last].back


cdef void trace_all(Trellis* trellis, index last) noexcept nogil:
    """Hand the posterior of `last` back along the links. No number here can overflow."""
    cdef Token* tokens = trellis.tokens
    cdef Link* link
    cdef index i
    for i in range(trellis.n_tokens):
        tokens[i].mass = 0
    tokens[last].mass = 1
    for i in range(trellis.n_links - 1, -1, -1):
        link = trellis.links + i
        link.share *= tokens[link.target].mass
        tokens[link.source].mass += link.share
