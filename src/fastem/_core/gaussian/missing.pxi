# Where a tile's values are missing, and a copy of the tile in which they can be filled.
#
# Frames with about as many missing values are taken together in a *batch*, one to a lane.

cdef struct Batch:
    index n_frames
    index most            # missing values that any of them has
    int frames[LANES]     # by falling number of missing values
    vec counts            # of their missing values, and 0 in spare lanes
    int* columns          # (most, LANES): the missing ones, and then 0

cdef struct MissingValues:
    Tile whole               # the copy, with 0 or the last component's fill where missing
    const real* rows[LANES]  # of the copy
    vec* originals           # the rows with their missing values, in whole vectors
    uint64_t frames          # that have missing values
    int counts[TILE]
    int* columns             # (TILE, D): each frame's missing ones
    uint64_t batched         # the frames that are in the batches
    index n_batches
    Batch batches[WIDTH]
    vec* scratch


cdef index room_for_missing(index D) noexcept nogil:
    return 3 * D * WIDTH + 2 * TILE * ceil_div(D, LANES)


cdef void find_missing(
    const Tile* tile, index first, index D, vec* memory, MissingValues* missing
) noexcept nogil:
    """Copy the tile, and list its missing values from column `first` on."""
    cdef index i, c, frame, column, R = ceil_div(D, LANES)
    cdef vec* rows = carve(&memory, TILE * R)
    cdef vec x
    cdef uint64_t incomplete
    missing.whole, missing.frames, missing.batched, missing.n_batches = tile[0], 0, 0, 0
    missing.whole.rows, missing.whole.row_step = missing.rows, LANES * R * LANES
    missing.whole.first_column = 0
    missing.whole.columns, missing.originals = carve(&memory, D * WIDTH), carve(&memory, TILE * R)
    missing.columns = <int*> carve(&memory, D * WIDTH)
    for i in range(WIDTH):
        missing.batches[i].columns = <int*> carve(&memory, D)
    missing.scratch = memory
    for i in range(LANES):
        missing.rows[i] = lanes(rows + i * R)
    for i in range(D * WIDTH):
        missing.whole.columns[i] = if_seen(tile.columns[i], tile.columns[i], splat(0))
    memset(missing.counts, 0, sizeof(missing.counts))
    for frame in range(tile.n_frames):
        for c in range(R):
            x = load_first(row_of(tile, frame) + c * LANES, <int> min(<index> LANES, D - c * LANES))
            missing.originals[frame * R + c], rows[frame * R + c] = x, if_seen(x, x, splat(0))
    for column in range(first, D):
        incomplete = 0
        for i in range(WIDTH):
            x = if_seen(tile.columns[column * WIDTH + i], splat(0), splat(1))
            incomplete |= lanes_less(splat(0), x) << (i * LANES)
        incomplete &= first_bits(tile.n_frames)
        missing.frames |= incomplete
        while incomplete:
            frame, incomplete = lowest_bit(incomplete), incomplete & (incomplete - 1)
            missing.columns[frame * D + missing.counts[frame]] = <int> column
            missing.counts[frame] += 1


cdef void batch_up(MissingValues* missing, uint64_t frames, index D) noexcept nogil:
    """Have the batches hold at least these frames."""
    cdef int order[TILE]
    cdef index i, n = 0
    cdef int frame
    if 2 * count_bits(frames) > count_bits(missing.frames):  # they all serve other components too
        frames = missing.frames
    if frames == missing.batched:
        return
    missing.batched = frames
    while frames:  # an insertion sort
        frame, frames, i = lowest_bit(frames), frames & (frames - 1), n
        while i and missing.counts[order[i - 1]] < missing.counts[frame]:
            order[i], i = order[i - 1], i - 1
        order[i], n = frame, n + 1
    missing.n_batches = ceil_div(n, LANES)
    for i in range(missing.n_batches):
        fill_batch(missing, D, order + i * LANES, min(<index> LANES, n - i * LANES),
                   missing.batches + i)


cdef inline void fill_batch(
    const MissingValues* missing, index D, const int* frames, index n, Batch* batch
) noexcept nogil:
    cdef index a, lane
    batch.n_frames, batch.most, batch.counts = n, missing.counts[frames[0]], splat(0)
    fill(<vec*> batch.columns, batch.most, 0)
    for lane in range(n):
        batch.frames[lane], lanes(&batch.counts)[lane] = frames[lane], missing.counts[frames[lane]]
        for a in range(missing.counts[frames[lane]]):
            batch.columns[a * LANES + lane] = missing.columns[frames[lane] * D + a]


cdef inline index n_with_more(const Batch* batch, index n_missing) noexcept nogil:
    """Return how many frames have more missing values than this. They are in the first lanes."""
    return count_bits(lanes_less(splat(n_missing), batch.counts))
