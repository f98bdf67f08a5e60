# The sweep operator, on one symmetric matrix in each lane. Sweeping out A turns
#
#     [ A    g ]      into      [ -A^-1   A^-1 g          ]
#     [ g'   c ]                [   .     c - g' A^-1 g   ]
#
# which is all that conditioning a Gaussian takes. Matrices are packed lower triangles.

cdef enum:
    PIVOTS = 4  # swept together, so that a large matrix passes through the cache less often


cdef inline index triangle(index row) noexcept nogil:
    """Where a row starts in a packed lower triangle."""
    return row * (row + 1) // 2


cdef inline index sweep_scratch(index n) noexcept nogil:
    """The vectors that `sweep` needs after the matrix."""
    return 2 * PIVOTS * (n + 1)


cdef vec sweep(vec* table, index n) noexcept nogil:
    """Sweep out the first n of a matrix's n + 1 rows. Return log |A|."""
    cdef vec log_det = splat(0)
    cdef index first = 0
    while n - first >= PIVOTS and n >= 3 * PIVOTS:
        log_det += sweep_pivots(table, n, first, PIVOTS)
        first += PIVOTS
    while first < n:
        log_det += sweep_pivots(table, n, first, 1)
        first += 1
    return log_det


cdef inline vec sweep_pivots(vec* table, index n, index first, int count) noexcept nogil:
    """Sweep the pivots' own columns one by one, and then the rest of the matrix once."""
    cdef vec* columns = table + triangle(n + 1)  # (n + 1, count), as they end up
    cdef vec* used = columns + count * (n + 1)   # each as it was when it became the pivot
    cdef vec inverses[PIVOTS]
    cdef vec factors[PIVOTS]
    cdef vec entry, log_det = splat(0)
    cdef vec* row
    cdef index a, b, p, q
    for a in range(n + 1):
        for p in range(count):
            columns[a * count + p] = table[triangle(max(a, first + p)) + min(a, first + p)]
    for p in range(count):
        log_det += vlog(columns[(first + p) * count + p])
        inverses[p] = splat(1) / columns[(first + p) * count + p]
        for q in range(count):
            factors[q] = columns[(first + q) * count + p] * inverses[p]
        for a in range(n + 1):
            entry = used[a * count + p] = columns[a * count + p]
            for q in range(count):
                columns[a * count + q] -= entry * factors[q]
            columns[a * count + p] = entry * inverses[p]
        for q in range(count):
            columns[(first + p) * count + q] = factors[q]
        columns[(first + p) * count + p] = -inverses[p]

    for a in range(n + 1):
        row = table + triangle(a)
        for p in range(count):
            factors[p] = used[a * count + p] * inverses[p]
        for b in range(a + 1):
            entry = row[b]
            for p in range(count):
                entry -= factors[p] * used[b * count + p]
            row[b] = entry
    for a in range(n + 1):
        for p in range(count):
            table[triangle(max(a, first + p)) + min(a, first + p)] = columns[a * count + p]
    return log_det
