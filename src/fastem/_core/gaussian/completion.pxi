# Filling a batch's missing values with their expectations under one full Gaussian.
#
# With precision P, deviation d (0 where missing) and missing set m, sweeping
#
#     [ P_mm   (P d)_m ]      gives      [ -P_mm^-1   P_mm^-1 (P d)_m ]
#     [   .       0    ]                 [    .              .        ]
#
# which holds, negated, the missing values' covariance and expected deviation. The pivots multiply
# to det P_mm, and the completed frame lies as far from the mean as its observed part does. Lanes
# with fewer missing values than the others are padded with the identity.

cdef index room_to_complete(index D) noexcept nogil:
    return triangle(D + 1) + sweep_scratch(D) + LANES * ceil_div(D, LANES)


cdef vec complete(
    FullGaussian gaussian, index k, MissingValues* missing, const Batch* batch
) noexcept nogil:
    """Leave the swept matrix, packed, in the scratch of `missing`. Return log det P_mm."""
    cdef index a, lane, column, frame, R = gaussian.n_row_vectors
    cdef const real* mean = gaussian.mean(k)
    cdef const real* shifts = lanes(missing.scratch + triangle(batch.most))
    cdef real* columns = lanes(missing.whole.columns)
    cdef real* rows = <real*> missing.rows[0]
    write_table(gaussian, k, missing, batch)
    cdef vec log_det = sweep(missing.scratch, batch.most)
    for a in range(batch.most):
        for lane in range(n_with_more(batch, a)):
            column, frame = batch.columns[a * LANES + lane], batch.frames[lane]
            columns[column * TILE + frame] = rows[frame * R * LANES + column] = (
                mean[column] - shifts[a * LANES + lane]
            )
    return log_det


cdef inline void write_table(
    FullGaussian gaussian, index k, MissingValues* missing, const Batch* batch
) noexcept nogil:
    cdef index a, b, c, lane, n = batch.most, R = gaussian.n_row_vectors
    cdef const vec* precision = <vec*> gaussian.precisions + k * gaussian.n_features * R
    cdef const vec* mean = <vec*> gaussian.mean(k)
    cdef const vec* originals = missing.originals
    cdef const int* absent = batch.columns
    cdef vec* table = missing.scratch
    cdef vec* deviations = table + triangle(n + 1)  # (R, LANES)
    cdef const vec* rows[LANES]
    cdef vec pulls[LANES]
    cdef vec x
    for c in range(R):
        for lane in range(LANES):
            x = originals[batch.frames[min(lane, batch.n_frames - 1)] * R + c]
            deviations[c * LANES + lane] = if_seen(x, x - mean[c], splat(0))
    for a in range(n):
        for lane in range(LANES):
            rows[lane], pulls[lane] = precision + absent[a * LANES + lane] * R, splat(0)
        for c in range(R):
            for lane in range(LANES):
                pulls[lane] += rows[lane][c] * deviations[c * LANES + lane]
        table[triangle(n) + a] = if_less(splat(a), batch.counts, lane_sums(pulls), splat(0))
        for b in range(a + 1):
            table[triangle(a) + b] = splat(a == b)
            for lane in range(n_with_more(batch, a)):
                lanes(table + triangle(a) + b)[lane] = lanes(rows[lane])[absent[b * LANES + lane]]
    table[triangle(n) + n] = splat(0)


cdef void add_uncertainty(
    const MissingValues* missing, const Batch* batch, const real* weights, index R, vec* second
) noexcept nogil:
    """Add the covariance of a batch just completed to second moments with rows of R vectors."""
    cdef const int* absent = batch.columns
    cdef vec weight = splat(0), product
    cdef index a, b, lane
    for lane in range(batch.n_frames):
        lanes(&weight)[lane] = weights[batch.frames[lane]]
    for a in range(batch.most):
        for b in range(a + 1):
            product = weight * missing.scratch[triangle(a) + b]
            for lane in range(n_with_more(batch, a)):
                lanes(second + absent[a * LANES + lane] * R)[absent[b * LANES + lane]] -= (
                    lanes(&product)[lane]
                )


cdef void add_filled(
    const MissingValues* missing, const Batch* batch, const real* weights, index D
) noexcept nogil:
    """Add the weighted expectations of a batch just completed to the tile's `filled`."""
    cdef index a, lane, column, frame
    for a in range(batch.most):
        for lane in range(n_with_more(batch, a)):
            column, frame = batch.columns[a * LANES + lane], batch.frames[lane]
            missing.whole.filled[frame * D + column] += (
                weights[frame] * row_of(&missing.whole, frame)[column]
            )
