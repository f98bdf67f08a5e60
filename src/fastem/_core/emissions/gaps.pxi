# Conditioning a full Gaussian on the observed part of each frame in a vector.
#
# With precision P, deviation d (0 where missing), g = P d and missing set m, sweeping
#
#     [ P_mm   g_m  ]      gives      [ -P_mm^-1   P_mm^-1 g_m                ]
#     [ g_m'   d' g ]                 [    .       d' g - g_m' P_mm^-1 g_m    ]
#
# which holds, negated, the missing values' covariance and deviation, then the observed part's
# squared distance; the pivots multiply to det P_mm. Lanes with fewer gaps than the others are
# padded with the identity.

cdef struct Gaps:
    int most      # in any one lane
    int* columns  # (most, LANES); -1 pads


cdef inline Gaps find_gaps(const vec* columns, index first, index D, int* out) noexcept nogil:
    """List the missing columns, from `first` on, in each lane of one vector of a tile."""
    cdef int counts[LANES]
    cdef int lane, most = 0
    cdef index j
    cdef uint64_t missing
    memset(counts, 0, sizeof(counts))
    memset(out, 0xFF, D * LANES * sizeof(int))
    for j in range(first, D):
        missing = lanes_less(splat(0), if_seen(columns[j * WIDTH], splat(0), splat(1)))
        while missing:
            lane = lowest_bit(missing)
            missing &= missing - 1
            out[counts[lane] * LANES + lane] = <int> j
            counts[lane] += 1
            most = max(most, counts[lane])
    return Gaps(most, out)


cdef vec sweep_gaps(
    Gaps gaps, const real* precision, index D, const vec* deviation, const vec* pull, vec* table
) noexcept nogil:
    """Leave the swept matrix, packed, in `table`. `pull` is g. Return log det P_mm."""
    cdef index a, b, j, lane, n = gaps.most
    cdef int row, column
    cdef vec distance = splat(0)
    for j in range(D):
        distance += deviation[j * WIDTH] * pull[j * WIDTH]
    table[triangle(n) + n] = distance
    for a in range(n):
        fill(table + triangle(a), a, 0)
        table[triangle(a) + a], table[triangle(n) + a] = splat(1), splat(0)
        for lane in range(LANES):
            row = gaps.columns[a * LANES + lane]
            if row >= 0:
                lanes(table + triangle(n) + a)[lane] = lanes(pull + row * WIDTH)[lane]
                for b in range(a + 1):
                    column = gaps.columns[b * LANES + lane]
                    lanes(table + triangle(a) + b)[lane] = precision[row * D + column]
    return sweep(table, n)
