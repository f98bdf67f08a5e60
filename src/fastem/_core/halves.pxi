# Quick ways to part a few rows in two, as starts for EM. None depends on the columns' units.

from libc.math cimport ldexp, lgamma

cdef enum:
    N_BINS = 32        # a quarter of a deviation wide, between which a cut may fall
    N_RADII = 40       # squared; two for each power of two
    LEAST_RADIUS = -14  # the exponent of the first
    MOST_CENTRES = 96  # of a spike; they miss one that holds 3% of the rows once in twenty times
    ROWS_PER_CENTRE = 6
    MOST_DIRECTIONS = 4
    N_REFINEMENTS = 4  # of a direction
    N_WAYS = 6

# Two Gaussians fit the sides of any cut of one better by this share of the cut's entropy, to 4%.
cdef double CHANCE_GAIN = 0.74


@cython.final
cdef class Halver:
    """Divides each part of a partition of some points, in each of several ways.

    They are to be distinct and sorted, and a side needs `least` of them.
    """

    cdef const double[:, ::1] points
    cdef const double[::1] all_weights
    cdef index least, n, D
    cdef Memory memory
    # Of the part at hand:
    cdef index* rows
    cdef double* weights
    cdef double total
    cdef double* columns  # (D, n), standardised
    cdef double* white    # (D, n), uncorrelated too
    cdef double* values   # (n,); the rows that are above 0 are to be parted
    cdef double* trial    # (n,)
    cdef double* spare    # (n,)

    def __init__(self, const double[:, ::1] points not None, const double[::1] weights not None,
                 index least):
        cdef index n = points.shape[0], D = points.shape[1]
        require(weights.shape[0] == n and D > 0 and least > 0, "points")
        self.points, self.all_weights = points, weights
        self.least, self.D, self.memory = least, D, Memory()
        self.rows = <index*> self.memory.take(n * sizeof(index))
        self.weights = <double*> self.memory.take((4 + 2 * D) * n * sizeof(double))
        self.values, self.trial, self.spare = (
            self.weights + n, self.weights + 2 * n, self.weights + 3 * n
        )
        self.columns, self.white = self.weights + 4 * n, self.weights + (4 + D) * n

    def divide(self, const int64_t[::1] labels not None, const double[:, ::1] uniforms not None):
        """Return partitions, (any, n), that each have one more part, which comes last.

        `uniforms` has three draws for each part. Divisions that are nearly alike come once.
        """
        cdef index i, part, way, first, n_found = 0, n_parts = uniforms.shape[0]
        require(labels.shape[0] == self.points.shape[0] and uniforms.shape[1] == 3, "parts")
        found = np.empty((n_parts * N_WAYS, labels.shape[0]), np.int64)
        cdef int64_t[:, ::1] partitions = found
        for part in range(n_parts):
            first = n_found
            for way in range(N_WAYS if self.gather(labels, part) else 0):
                if not self.find(way, &uniforms[part, 0]):
                    continue
                memcpy(&partitions[n_found, 0], &labels[0], labels.shape[0] * sizeof(int64_t))
                for i in range(self.n):
                    partitions[n_found, self.rows[i]] = n_parts if self.values[i] > 0 else part
                n_found += self.is_new(partitions, first, n_found, n_parts)
        return found[:n_found]

    cdef bint is_new(
        self, int64_t[:, ::1] partitions, index first, index latest, index label
    ) noexcept:
        """Return whether both sides are large enough, and a quarter of the smaller one is new."""
        cdef index i, other, n_unlike, n_parted = 0
        for i in range(partitions.shape[1]):
            n_parted += partitions[latest, i] == label
        n_parted = min(n_parted, self.n - n_parted)
        for other in range(first, latest):
            n_unlike = 0
            for i in range(partitions.shape[1]):
                n_unlike += partitions[latest, i] != partitions[other, i]
            if 4 * min(n_unlike, self.n - n_unlike) < n_parted:
                return False
        return n_parted >= self.least

    cdef bint gather(self, const int64_t[::1] labels, index part) noexcept:
        """Take up a part, and return whether it can be divided."""
        cdef index i, j, n = 0
        self.total = 0
        for i in range(labels.shape[0]):
            self.rows[n], self.weights[n] = i, self.all_weights[i]
            n += labels[i] == part
        for i in range(n):
            self.total += self.weights[i]
        self.n = n
        if n < 2 * self.least or not self.total > 0:
            return False
        cdef double* white
        cdef double origin, slope
        for j in range(self.D):
            origin = self.points[self.rows[0], j]  # so that a constant is exactly 0
            for i in range(n):
                self.columns[j * n + i] = self.points[self.rows[i], j] - origin
            self.standardise(self.columns + j * n, 0)
            white = <double*> memcpy(self.white + j * n, self.columns + j * n, n * sizeof(double))
            for i in range(j):
                slope = self.mean_of(white, self.white + i * n)
                subtract_multiple(white, self.white + i * n, slope, n)
            self.standardise(white, 1e-12)
        return True

    cdef double mean_of(self, const double* a, const double* b) noexcept:
        """Return the weighted mean of the products."""
        cdef index i
        for i in range(self.n):
            self.spare[i] = self.weights[i] * a[i]
        return dot(self.spare, b, self.n) / self.total

    cdef void standardise(self, double* values, double negligible) noexcept:
        cdef index i
        cdef double mean = dot(self.weights, values, self.n) / self.total
        for i in range(self.n):
            values[i] -= mean
        cdef double variance = self.mean_of(values, values)
        cdef double scale = 1 / sqrt(variance) if variance > negligible else 0
        for i in range(self.n):
            values[i] *= scale

    # The ways.

    cdef bint find(self, index way, const double* uniforms) noexcept:
        """Set `values`, and return whether this way has found a division."""
        if way == 0:
            return self.by_column()
        if way == 1:
            return self.by_length()
        if way == 2:
            return self.D > 1 and self.by_direction(uniforms[0])
        if way == 3:
            return self.by_distance()
        if way == 4:
            return self.by_spike(uniforms[0])
        return self.D > 1 and self.at_random(uniforms[1], uniforms[2])

    cdef bint by_column(self) noexcept:
        """Find clusters that differ in one column, whatever the others hold."""
        cdef index j
        cdef double best = -INFINITY
        for j in range(self.D):
            best = self.keep_better_cut(self.columns + j * self.n, best)
        return best > -INFINITY

    cdef bint by_length(self) noexcept:
        """Halve the longest axis, which finds clusters that differ a little in many columns."""
        cdef index _step
        self.project(self.columns, 0, self.values)
        for _step in range(2 * N_REFINEMENTS if self.D > 1 else 0):
            self.regress(self.columns, self.values, 0, self.values)
        return True

    cdef bint by_direction(self, double uniform) noexcept:
        """Find clusters that lie side by side, by steps towards an extreme kurtosis."""
        cdef index direction, _step, n_directions = min(self.D, <index> MOST_DIRECTIONS)
        cdef double best = -INFINITY
        for direction in range(n_directions):
            self.project(self.white, self.row_at((direction + uniform) / n_directions), self.trial)
            for _step in range(N_REFINEMENTS):
                self.regress(self.white, self.trial, 3, self.trial)
            best = self.keep_better_cut(self.trial, best)
        return best > -INFINITY

    cdef bint by_distance(self) noexcept:
        """Part the rows that lie far out: a distant cluster, or a halo around a core."""
        cdef index i
        self.measure_from(-1, self.trial)
        for i in range(self.n):
            self.trial[i] = sqrt(self.trial[i])
        self.standardise(self.trial, 0)
        return self.keep_better_cut(self.trial, -INFINITY) > self.least_gain()

    cdef bint by_spike(self, double uniform) noexcept:
        """Part the ball that holds most rows in excess of what a Gaussian would put there."""
        cdef index i, b, row, centre = -1, n_centres = min(self.n // ROWS_PER_CENTRE, MOST_CENTRES)
        cdef double squares[N_RADII]
        cdef double blurs[N_RADII]
        cdef double volumes[N_RADII]
        cdef double counts[N_RADII + 1]
        cdef double inside, excess, gain, offset, best = self.least_gain(), square = 0
        cdef double log_scale = log(self.total) - lgamma(self.D / 2.0 + 1)
        for b in range(N_RADII):  # a ball holds about its volume times a blurred density
            squares[b] = ldexp(2 if b % 2 else 1.5, LEAST_RADIUS + b // 2)
            blurs[b] = 2 + 2 * squares[b] / (self.D + 2)
            volumes[b] = log_scale + self.D / 2.0 * log(squares[b] / blurs[b])
        for i in range(n_centres):
            row = self.row_at((i + uniform) / n_centres)
            offset, inside = self.count_around(row, counts), 0
            for b in range(N_RADII):
                inside += counts[b]
                if 2 * inside > self.total:
                    break
                if counts[b] and inside * self.n >= self.least * self.total:
                    excess = log(inside) - volumes[b] + offset / blurs[b]
                    if inside * excess > best:
                        gain = inside * (excess - 1 + exp(-excess))
                        if gain > best:
                            best, centre, square = gain, row, squares[b]
        if centre < 0:
            return False
        self.measure_from(centre, self.values)
        for i in range(self.n):
            self.values[i] = square - self.values[i]
        return True

    cdef bint at_random(self, double direction, double place) noexcept:
        """Cut across the direction of one row, at the place of another."""
        cdef index i
        self.project(self.white, self.row_at(direction), self.values)
        cdef double threshold = self.values[self.row_at(place)] + 1e-9
        for i in range(self.n):
            self.values[i] -= threshold
        return True

    # What the ways are made of.

    cdef inline double least_gain(self) noexcept:
        """Return what the best of so many tries gains by chance. EM from less would only drift."""
        return log(<double> self.n)

    cdef inline index row_at(self, double share) noexcept:
        return max(0, min(<index> (share * self.n), self.n - 1))

    cdef void project(self, const double* columns, index row, double* out) noexcept:
        """Write the standardised coordinate along the direction of a row."""
        cdef index j
        memset(out, 0, self.n * sizeof(double))
        for j in range(self.D):
            subtract_multiple(out, columns + j * self.n, -columns[j * self.n + row], self.n)
        self.standardise(out, 0)

    cdef void regress(
        self, const double* columns, const double* along, double kurtosis, double* out
    ) noexcept:
        """Take a step of the power method or, with a Gaussian's `kurtosis`, of FastICA."""
        cdef index i, j
        for i in range(self.n):
            self.spare[i] = self.weights[i] * along[i] * (
                along[i] * along[i] - kurtosis if kurtosis else 1
            )
        memset(out, 0, self.n * sizeof(double))
        for j in range(self.D):
            subtract_multiple(out, columns + j * self.n,
                              -dot(self.spare, columns + j * self.n, self.n), self.n)
        self.standardise(out, 0)

    cdef void measure_from(self, index row, double* out) noexcept:
        """Write the squared distances from a row or, for -1, from the mean."""
        cdef index i, j, n = self.n
        cdef const double* column
        cdef double centre
        memset(out, 0, n * sizeof(double))
        for j in range(self.D):
            column = self.white + j * n
            centre = 0 if row < 0 else column[row]
            for i in range(n):
                out[i] += (column[i] - centre) * (column[i] - centre)

    cdef double count_around(self, index row, double* counts) noexcept:
        """Add up the weight at each radius from a row. Return that row's own squared radius.

        Its own weight is left out, or else rounded values would all look like spikes.
        """
        cdef index i, j
        cdef int64_t* bins = <int64_t*> self.trial
        cdef int64_t b
        cdef double tallies[4][N_RADII + 1]
        cdef double offset = 0
        self.measure_from(row, self.trial)
        for i in range(self.n):  # the exponent, and the first bit of the mantissa
            b = (bins[i] >> 51) - 2 * (1023 + LEAST_RADIUS)
            bins[i] = N_RADII if bins[i] == 0 or b > N_RADII else max(b, 0)
        # Sorted rows often fall in the same bin, and each addition would wait for the one before.
        memset(tallies, 0, sizeof(tallies))
        for i in range(self.n):
            tallies[i % 4][bins[i]] += self.weights[i]
        for b in range(N_RADII + 1):
            counts[b] = tallies[0][b] + tallies[1][b] + tallies[2][b] + tallies[3][b]
        for j in range(self.D):
            offset += self.white[j * self.n + row] * self.white[j * self.n + row]
        return offset

    cdef double keep_better_cut(self, const double* values, double best) noexcept:
        """Cut standardised values where two Gaussians gain most, if that beats the best so far."""
        cdef double sums[N_BINS][4]  # of rows, weights, values and squares
        cdef index i, j, b
        cdef double gain, threshold = NAN
        memset(sums, 0, sizeof(sums))
        for i in range(self.n):
            b = <index> max(0.0, min(4 * values[i] + N_BINS / 2.0, N_BINS - 1.0))
            sums[b][0] += 1
            sums[b][1] += self.weights[i]
            sums[b][2] += self.weights[i] * values[i]
            sums[b][3] += self.weights[i] * values[i] * values[i]
        for b in range(1, N_BINS):
            for j in range(4):
                sums[b][j] += sums[b - 1][j]
        cdef double* whole = sums[N_BINS - 1]
        for b in range(N_BINS - 1):
            if self.least <= sums[b][0] <= self.n - self.least:
                gain = self.side_gain(sums[b][1], sums[b][2], sums[b][3]) + self.side_gain(
                    whole[1] - sums[b][1], whole[2] - sums[b][2], whole[3] - sums[b][3]
                )
                if gain > best:
                    best, threshold = gain, (b + 1 - N_BINS / 2.0) / 4
        for i in range(self.n if threshold == threshold else 0):
            self.values[i] = values[i] - threshold
        return best

    cdef inline double side_gain(self, double count, double first, double second) noexcept:
        """One imaginary row of the whole spread keeps ties and pairs from winning."""
        cdef double variance = (abs(second - first * first / count) + 1) / (count + 1)
        return count * (CHANCE_GAIN * log(count / self.total) - 0.5 * log(variance))
