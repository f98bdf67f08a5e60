# Where a tile's values are missing, and a copy of the tile in which they can be filled.
#
# Frames with about as many gaps are taken together in a *batch*, one to a lane.

cdef struct Batch:
    index n_frames
    index most            # gaps that any of them has
    int frames[LANES]     # by falling number of gaps
    vec counts            # of their gaps, and 0 in spare lanes
    int* columns          # (most, LANES): the missing ones, and then 0

cdef struct Gaps:
    Tile whole               # the copy, with 0 or the last component's filling in each gap
    const real* rows[LANES]  # of the copy
    vec* originals           # the rows with their gaps, in whole vectors
    uint64_t frames          # that have gaps
    int counts[TILE]
    int* columns             # (TILE, D): each frame's missing ones
    uint64_t batched         # the frames that are in the batches
    index n_batches
    Batch batches[WIDTH]
    vec* scratch


cdef index room_for_gaps(index D) noexcept nogil:
    return 3 * D * WIDTH + 2 * TILE * ceil_div(D, LANES)


cdef void find_gaps(const Tile* tile, index first, index D, vec* memory, Gaps* gaps) noexcept nogil:
    """Copy the tile, and list its gaps from column `first` on."""
    cdef index i, c, frame, column, R = ceil_div(D, LANES)
    cdef vec* rows = carve(&memory, TILE * R)
    cdef vec x
    cdef uint64_t missing
    gaps.whole, gaps.frames, gaps.batched, gaps.n_batches = tile[0], 0, 0, 0
    gaps.whole.rows, gaps.whole.row_step, gaps.whole.first_column = gaps.rows, LANES * R * LANES, 0
    gaps.whole.columns, gaps.originals = carve(&memory, D * WIDTH), carve(&memory, TILE * R)
    gaps.columns = <int*> carve(&memory, D * WIDTH)
    for i in range(WIDTH):
        gaps.batches[i].columns = <int*> carve(&memory, D)
    gaps.scratch = memory
    for i in range(LANES):
        gaps.rows[i] = lanes(rows + i * R)
    for i in range(D * WIDTH):
        gaps.whole.columns[i] = if_seen(tile.columns[i], tile.columns[i], splat(0))
    memset(gaps.counts, 0, sizeof(gaps.counts))
    for frame in range(tile.n_frames):
        for c in range(R):
            x = load_first(row_of(tile, frame) + c * LANES, <int> min(<index> LANES, D - c * LANES))
            gaps.originals[frame * R + c], rows[frame * R + c] = x, if_seen(x, x, splat(0))
    for column in range(first, D):
        missing = 0
        for i in range(WIDTH):
            x = if_seen(tile.columns[column * WIDTH + i], splat(0), splat(1))
            missing |= lanes_less(splat(0), x) << (i * LANES)
        missing &= first_bits(tile.n_frames)
        gaps.frames |= missing
        while missing:
            frame, missing = lowest_bit(missing), missing & (missing - 1)
            gaps.columns[frame * D + gaps.counts[frame]] = <int> column
            gaps.counts[frame] += 1


cdef void batch_up(Gaps* gaps, uint64_t frames, index D) noexcept nogil:
    """Have the batches hold at least these frames."""
    cdef int order[TILE]
    cdef index i, n = 0
    cdef int frame
    if 2 * count_bits(frames) > count_bits(gaps.frames):  # all of them serve other components too
        frames = gaps.frames
    if frames == gaps.batched:
        return
    gaps.batched = frames
    while frames:  # an insertion sort
        frame, frames, i = lowest_bit(frames), frames & (frames - 1), n
        while i and gaps.counts[order[i - 1]] < gaps.counts[frame]:
            order[i], i = order[i - 1], i - 1
        order[i], n = frame, n + 1
    gaps.n_batches = ceil_div(n, LANES)
    for i in range(gaps.n_batches):
        fill_batch(gaps, D, order + i * LANES, min(<index> LANES, n - i * LANES), gaps.batches + i)


cdef inline void fill_batch(
    const Gaps* gaps, index D, const int* frames, index n, Batch* batch
) noexcept nogil:
    cdef index a, lane
    batch.n_frames, batch.most, batch.counts = n, gaps.counts[frames[0]], splat(0)
    fill(<vec*> batch.columns, batch.most, 0)
    for lane in range(n):
        batch.frames[lane], lanes(&batch.counts)[lane] = frames[lane], gaps.counts[frames[lane]]
        for a in range(gaps.counts[frames[lane]]):
            batch.columns[a * LANES + lane] = gaps.columns[frames[lane] * D + a]


cdef inline index n_with_more(const Batch* batch, index n_gaps) noexcept nogil:
    """Return how many frames have more gaps than this. They are in the first lanes."""
    return count_bits(lanes_less(splat(n_gaps), batch.counts))
