# Upper bounds on the scores of diagonal Gaussians, from 16-bit integers, two to a word.
#
# Values are clipped to a box around the means and scales are rounded down, both of which only
# shorten a distance. The other roundings move each z = s (x - mean) by less than SLIP / UNIT. If
# they move the whole vector by e, then |z|^2 >= (1 - 1/64) |rounded z|^2 - 64 e^2.

cdef enum:
    BOX = 16383  # so that differences fit too
    UNIT = 128   # what z = 1 is held as
    SLIP = 2
    TILE_WORDS = WIDTH * 32 // REAL_BITS  # vectors of words


cdef class Screen:
    cdef index n_components, n_features, n_words
    cdef real* centres
    cdef real* zooms
    cdef real* constants
    cdef uint32_t* pairs  # (K, words, 2): the means, and the scales over 2^16
    cdef Memory memory

    def __init__(self, means, variances, constants):
        cdef index K = means.shape[0], D = means.shape[1]
        self.n_components, self.n_features = K, D
        self.n_words, self.memory = ceil_div(D, 2), Memory()
        deviations = np.sqrt(variances)
        low, high = (means - 4 * deviations).min(axis=0), (means + 4 * deviations).max(axis=0)
        precision = f"f{sizeof(real)}"
        centres = (0.5 * (low + high)).astype(precision).astype(float)
        zooms = (BOX / np.maximum(high - centres, centres - low)).astype(precision).astype(float)
        self.centres = self.memory.converted(centres, D)
        self.zooms = self.memory.converted(zooms, D)
        self.constants = self.memory.converted(constants + 64 * D * (<double> SLIP / UNIT) ** 2, K)
        halves = np.zeros((2, K, 2 * self.n_words), np.int16)
        halves[0, :, :D] = (means - centres) * zooms
        halves[1, :, :D] = np.minimum(2 * BOX, 65536 * UNIT * M_SQRT1_2 / zooms / deviations)
        cdef uint32_t[:, :, ::1] pairs = np.stack(halves.view(np.uint32), axis=2)
        self.pairs = <uint32_t*> memcpy(self.memory.take(halves.nbytes), &pairs[0, 0, 0],
                                        halves.nbytes)

    cdef void bound(self, Tile* tile, vec* scores) noexcept nogil:
        cdef index block, K = self.n_components
        self.round_frames(tile.columns, <uint32_t*> tile.scratch)
        for block in range(ceil_div(K, BLOCK)):  # the last may overlap the one before
            self.bound_block(<words*> tile.scratch, min(block * BLOCK, K - BLOCK), scores)

    cdef inline void round_frames(self, const vec* columns, uint32_t* out) noexcept nogil:
        cdef vec boxed[2][WIDTH]
        cdef vec x
        cdef index word, half, i, j
        for word in range(self.n_words):
            for half in range(2):
                j = min(2 * word + half, self.n_features - 1)
                for i in range(WIDTH):
                    x = (columns[j * WIDTH + i] - splat(self.centres[j])) * splat(self.zooms[j])
                    boxed[half][i] = vmin(vmax(x, splat(-BOX)), splat(BOX))
            for i in range(TILE):
                out[word * TILE + i] = (<uint32_t> <int> lanes(boxed[0])[i] & 65535
                                        | <uint32_t> <int> lanes(boxed[1])[i] << 16)

    cdef inline void bound_block(self, const words* frames, index first, vec* out) noexcept nogil:
        cdef words sums[BLOCK][TILE_WORDS]  # an overflow, too, only shortens a distance
        cdef const uint32_t* pair
        cdef index i, j, k
        memset(sums, 0, sizeof(sums))
        for j in range(self.n_words):
            for k in range(BLOCK):
                pair = self.pairs + 2 * ((first + k) * self.n_words + j)
                for i in range(TILE_WORDS):
                    sums[k][i] += short_squares(frames[j * TILE_WORDS + i], pair[0], pair[1])
        for k in range(BLOCK):
            for i in range(WIDTH):
                out[(first + k) * WIDTH + i] = splat(self.constants[first + k]) - (
                    splat(63.0 / 64 / UNIT / UNIT) * from_words(sums[k], i)
                )
