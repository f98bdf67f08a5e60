# Upper bounds on the weighted scores of diagonal Gaussians, from 16-bit integers, two to a word.
#
# Values and means are clipped to a box and scales are rounded down, both of which only
# shorten a distance. The other roundings move each z = s (x - mean) by less than SLIP / UNIT. If
# they move the whole vector by e, then |z|^2 >= (1 - 1/64) |rounded z|^2 - 64 e^2.

cdef enum:
    BOX = 16383  # so that differences fit too
    UNIT = 128   # what z = 1 is held as
    SLIP = 2
    TILE_WORDS = WIDTH * 32 // REAL_BITS  # vectors of words
    SCREENED = BLOCK * REAL_BITS // 32  # components at once, whose sums fill the registers


@cython.internal
cdef class Screen:
    cdef index n_components, n_features, n_words
    cdef real* centres
    cdef real* zooms
    cdef real* constants   # the Gaussian's, plus the log weights
    cdef uint32_t* means   # (K, words)
    cdef uint32_t* scales  # over 2^16
    cdef Memory memory

    cdef set_up(self, DiagonalGaussian gaussian, const real* log_weights):
        cdef index k, j, K = gaussian.n_components, D = gaussian.n_features
        self.n_components, self.n_features, self.n_words = K, D, ceil_div(D, 2)
        self.memory = Memory()
        self.find_box(gaussian, log_weights)
        self.constants = self.memory.reals(K)
        self.means = <uint32_t*> self.memory.reals(K * self.n_words)
        self.scales = <uint32_t*> self.memory.reals(K * self.n_words)
        cdef const real* centres = self.centres
        cdef const real* zooms = self.zooms
        cdef const real* mean
        cdef const real* scale
        cdef short* short_means
        cdef short* short_scales
        for k in range(K):
            self.constants[k] = gaussian.constants[k] + log_weights[k]
            mean, scale = gaussian.mean(k), lanes(gaussian.row(k))
            short_means = <short*> (self.means + k * self.n_words)
            short_scales = <short*> (self.scales + k * self.n_words)
            for j in range(D):
                short_means[j] = <short> max(<real> -BOX,
                                             min((mean[j] - centres[j]) * zooms[j], <real> BOX))
                short_scales[j] = <short> min(65536 * UNIT * scale[j] / zooms[j], <real> 2 * BOX)

    cdef find_box(self, DiagonalGaussian gaussian, const real* log_weights):
        """Take in about four standard deviations around the means, but for very light ones."""
        cdef index c, k, R = gaussian.n_row_vectors
        cdef vec low, high, mean, centre
        cdef double least = -INFINITY  # a few outliers must not coarsen the bounds of all
        for k in range(self.n_components):
            least = max(least, log_weights[k] - log(64))
        self.centres, self.zooms = self.memory.reals(R * LANES), self.memory.reals(R * LANES)
        for c in range(R):
            low, high = splat(INFINITY), splat(-INFINITY)
            for k in range(self.n_components):
                if log_weights[k] < least:
                    continue
                mean = (<vec*> gaussian.mean(k))[c]
                low = vmin(mean - splat(3) / gaussian.row(k)[c], low)
                high = vmax(mean + splat(3) / gaussian.row(k)[c], high)
            centre = (<vec*> self.centres)[c] = splat(0.5) * (low + high)
            (<vec*> self.zooms)[c] = splat(BOX) / vmax(high - centre, centre - low)

    cdef void bound(self, Tile* tile, vec* scores, vec* top) noexcept nogil:
        """Write the bounds, and each frame's highest. The Gaussian's scratch has room for this."""
        cdef index block, first, K = self.n_components
        self.round_frames(tile.columns, <uint32_t*> tile.scratch)
        fill(top, WIDTH, -INFINITY)
        for block in range(ceil_div(K, SCREENED)):  # the last may overlap the one before
            first = min(block * SCREENED, K - SCREENED)
            self.bound_block(<words*> tile.scratch, first, scores, top)

    cdef inline void round_frames(self, const vec* columns, uint32_t* out) noexcept nogil:
        cdef vec boxed[2][WIDTH]
        cdef vec x
        cdef index word, half, i, j
        for word in range(self.n_words):
            for half in range(2):
                j = min(2 * word + half, self.n_features - 1)  # a half to spare has scale 0
                for i in range(WIDTH):
                    x = (columns[j * WIDTH + i] - splat(self.centres[j])) * splat(self.zooms[j])
                    boxed[half][i] = vmin(vmax(x, splat(-BOX)), splat(BOX))
            for i in range(TILE):
                out[word * TILE + i] = (<uint32_t> <int> lanes(boxed[0])[i] & 65535
                                        | <uint32_t> <int> lanes(boxed[1])[i] << 16)

    cdef inline void bound_block(
        self, const words* frames, index first, vec* out, vec* top
    ) noexcept nogil:
        cdef words sums[SCREENED][TILE_WORDS]  # an overflow, too, only shortens a distance
        cdef const real* constants = self.constants
        cdef real allowance = 64 * self.n_features * (<real> SLIP / UNIT) ** 2
        cdef vec bound, highest
        cdef index i, j, k, word
        for k in range(SCREENED):
            for i in range(TILE_WORDS):
                sums[k][i] = <words> splat(0)
        for j in range(self.n_words):
            for k in range(SCREENED):
                word = (first + k) * self.n_words + j
                for i in range(TILE_WORDS):
                    sums[k][i] += short_squares(frames[j * TILE_WORDS + i], self.means[word],
                                                self.scales[word])
        for i in range(WIDTH):
            highest = top[i]
            for k in range(SCREENED):
                bound = splat(constants[first + k] + allowance) - (  # the 2 undoes the halving
                    splat(2 * 63.0 / 64 / UNIT / UNIT) * halved(sums[k], i)
                )
                out[(first + k) * WIDTH + i], highest = bound, vmax(bound, highest)
            top[i] = highest
