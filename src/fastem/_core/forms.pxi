# The M-step of covariances that share a volume, a shape or an orientation (Celeux and Govaert,
# 1995), above a floor.
#
# Each covariance is a set of axes and a variance along each. Given the axes, the cost is convex in
# the logarithms of the variances, and is minimised exactly. Axes of a component's own are those of
# its scatter. Common axes are turned a pair at a time, as by Flury and Gautschi (1986).

cdef enum:
    IDENTITY = 73  # the letters I, E and V
    COMMON = 69
    VARYING = 86
    MOST_TURNS = 12  # sweeps over common axes in one M-step; the next goes on from there
    MOST_ALTERNATIONS = 100


@cython.internal
cdef class Decomposer:
    """Fits the covariances of one group of K components at a time."""

    cdef index K, D, size  # the last is of one covariance
    cdef unsigned char volume, shape, orientation
    cdef bint has_touched  # whether a floor held any variance in the latest `propose`
    cdef double best_cost
    cdef Memory memory
    cdef double* units        # (D,), by which the columns are divided
    cdef double* shares       # (K,) of the rows
    cdef double* volumes      # (K,), up to a factor
    cdef double* floors       # (K, D) along the columns
    cdef double* ridges       # (K, D): the least own variances, which keep a scatter invertible
    cdef double* own          # (K, D) along the axes, like the next three
    cdef double* least
    cdef double* fitted
    cdef double* best_fitted
    cdef double* scatter      # (K, D, D): each component's own estimate, like the next four
    cdef double* present
    cdef double* turned       # the scatter in the basis of the axes
    cdef double* axes         # only the first, if they are common
    cdef double* best_axes
    cdef double* spare        # (D, D)

    def __init__(self, index K, index D, bint is_diagonal):
        self.K, self.D, self.size, self.memory = K, D, D if is_diagonal else D * D, Memory()
        self.units, self.spare = self.take(D), self.take(self.size)
        self.shares, self.volumes = self.take(K), self.take(K)
        self.floors, self.ridges, self.own = self.take(K * D), self.take(K * D), self.take(K * D)
        self.least, self.fitted = self.take(K * D), self.take(K * D)
        self.best_fitted, self.turned = self.take(K * D), self.take(K * self.size)
        self.scatter, self.present = self.take(K * self.size), self.take(K * self.size)
        self.axes, self.best_axes = self.take(K * self.size), self.take(K * self.size)

    cdef double* take(self, index count) except NULL:
        return <double*> self.memory.take(count * sizeof(double))

    cdef inline index corner(self, index k, index j) noexcept nogil:
        """Where a component's variance along a column or an axis lies."""
        return k * self.size + j * (1 if self.size == self.D else self.D + 1)

    cdef inline index axis(self, index k, index j) noexcept nogil:
        return (k * self.size if self.orientation == VARYING else 0) + j * self.D

    # In and out.

    cdef void constrain(self, const unsigned char* letters, const double* own, const double* counts,
                        const double* floors, const double* present, double* result) noexcept nogil:
        """Do `constrain_covariances` for one group. The result may overwrite the inputs."""
        self.volume, self.shape = letters[0], letters[1]
        self.orientation = letters[2] if self.D > 1 else IDENTITY
        self.read(own, counts, floors, present)
        self.fit()
        self.write(result)

    cdef void read(self, const double* scatter, const double* counts, const double* floors,
                   const double* present) noexcept nogil:
        """Take the inputs, in units that neither overflow nor change the form."""
        cdef index k, i, j, at, K = self.K, D = self.D
        cdef double total = 0, widest = 0, lowest, scale
        for j in range(D):
            self.spare[j] = 0
            for k in range(K):
                at = self.corner(k, j)
                self.spare[j] = max(self.spare[j], scatter[at], present[at], floors[k * D + j])
            widest = max(widest, self.spare[j])
        for j in range(D):
            lowest = INFINITY
            for k in range(K):
                lowest = min(lowest, floors[k * D + j])
            # These forms hold in any units, so those are taken in which the floor is a sphere.
            if self.shape == self.orientation and self.shape != IDENTITY:
                self.units[j] = sqrt(max(lowest, 1e-40 * self.spare[j]))
            else:
                self.units[j] = sqrt(widest)
        for k in range(K):
            total += counts[k]
        for k in range(K):
            self.shares[k] = max(counts[k] / total, 1e-30) if total > 0 else 1.0 / K
            for i in range(self.size // D):
                for j in range(D):
                    at = k * self.size + i * D + j
                    scale = 1 / (self.units[j] * self.units[j if self.size == D else i])
                    self.present[at] = scale * present[at]
                    self.scatter[at] = scale * (scatter[at] if counts[k] > 0 else present[at])
            self.volumes[k] = 0
            for j in range(D):
                at = k * D + j
                self.floors[at] = max(floors[at] / (self.units[j] * self.units[j]), 1e-140)
                self.ridges[at] = (1e-13 * fabs(self.scatter[self.corner(k, j)])
                                   + 1e-9 * self.floors[at])
                self.volumes[k] += max(self.present[self.corner(k, j)], self.floors[at])

    cdef void write(self, double* result) noexcept nogil:
        cdef index k, i, j, D = self.D
        cdef const double* axis
        cdef const double* fitted
        cdef double* matrix
        memset(result, 0, self.K * self.size * sizeof(double))
        for k in range(self.K):
            matrix, fitted = result + k * self.size, self.best_fitted + k * D
            if self.orientation == IDENTITY:
                for j in range(D):
                    result[self.corner(k, j)] = fitted[j] * self.units[j] * self.units[j]
                continue
            for j in range(D):
                axis = self.best_axes + self.axis(k, j)
                for i in range(D):
                    subtract_multiple(matrix + i * D, axis, -fitted[j] * axis[i], i + 1)
            for i in range(D):
                for j in range(i + 1):
                    matrix[i * D + j] *= self.units[i] * self.units[j]
                    matrix[j * D + i] = matrix[i * D + j]

    # The axes.

    cdef void fit(self) noexcept nogil:
        """Find the best axes and variances. The present axes compete, so the cost cannot rise."""
        cdef index _, k, n = self.size
        cdef double first, before
        self.best_cost = NAN
        memcpy(self.turned, self.scatter, self.K * n * sizeof(double))
        if self.orientation == IDENTITY:
            self.propose()
        elif self.orientation == VARYING:
            for k in range(self.K):
                diagonalise(self.turned + k * n, self.axes + k * n, self.D, True)
            self.propose()
            if self.has_touched and self.shape == COMMON:  # the floor depends on the axes
                for k in range(self.K):
                    diagonalise(self.present + k * n, self.axes + k * n, self.D, True)
                self.propose_present_axes()
        else:
            self.find_common_axes()
            self.propose_present_axes()
            first = self.best_cost
            for _ in range(MOST_TURNS):
                before = self.best_cost
                self.turn_common_axes()
                self.propose()
                if not before - self.best_cost > 1e-14 + 1e-4 * (first - self.best_cost):
                    break

    cdef void find_common_axes(self) noexcept nogil:
        """Diagonalise a sum of the present covariances, weighted so that no eigenvalues tie."""
        cdef index k
        cdef double weight
        memset(self.spare, 0, self.size * sizeof(double))
        for k in range(self.K):
            weight = 1 / (sqrt(k + M_PI) * self.volumes[k])
            subtract_multiple(self.spare, self.present + k * self.size, -weight, self.size)
        diagonalise(self.spare, self.axes, self.D, False)

    cdef void propose_present_axes(self) noexcept nogil:
        cdef index k
        for k in range(self.K):
            turn_to(self.axes + self.axis(k, 0), self.scatter + k * self.size,
                    self.turned + k * self.size, self.spare, self.D)
        self.propose()

    cdef void turn_common_axes(self) noexcept nogil:
        """Turn each pair of axes by the angle that is best for the fitted variances."""
        cdef index k, i, j, D = self.D
        cdef double gap, coupling, weight, tangent, cosine
        cdef const double* matrix
        cdef double* precisions = self.least  # which `propose` writes afresh
        for i in range(self.K * D):
            precisions[i] = self.shares[i // D] / self.fitted[i]
        for i in range(D):
            for j in range(i + 1, D):
                gap = coupling = 0
                for k in range(self.K):
                    matrix = self.turned + k * self.size
                    weight = precisions[k * D + i] - precisions[k * D + j]
                    gap += weight * (matrix[j * D + j] - matrix[i * D + i])
                    coupling += weight * matrix[i * D + j]
                tangent = best_tangent(gap, coupling)
                cosine = 1 / sqrt(1 + tangent * tangent)
                rotate_rows(self.axes, D, i, j, cosine, cosine * tangent)
                for k in range(self.K):
                    rotate_symmetric(self.turned + k * self.size, D, i, j, cosine, cosine * tangent)

    # The variances along the axes.

    cdef void propose(self) noexcept nogil:
        """Fit the variances along the axes, and keep both if they are the best so far."""
        cdef index i, n = self.K * self.D
        cdef double cost = 0
        self.measure_axes()
        if self.shape == IDENTITY:
            self.pool_axes()
        if self.volume == COMMON and self.shape == VARYING:
            self.fit_equal_volumes()
        elif self.volume == COMMON:
            self.fit_equal_variances()
        elif self.shape == COMMON:
            self.fit_equal_shapes()
        else:
            for i in range(n):
                self.fitted[i] = max(self.own[i], self.least[i])
        self.has_touched = False
        for i in range(n):
            self.has_touched |= self.fitted[i] < 1.001 * self.least[i]
        if self.orientation == COMMON or (self.orientation == VARYING and self.shape == COMMON):
            for i in range(n):
                cost += self.shares[i // self.D] * (
                    log(self.fitted[i]) + self.own[i] / self.fitted[i])
        if not cost >= self.best_cost:
            self.best_cost = cost
            memcpy(self.best_fitted, self.fitted, n * sizeof(double))
            n = self.axis(self.K - 1, 0) + self.size
            memcpy(self.best_axes, self.axes, n * sizeof(double))

    cdef void measure_axes(self) noexcept nogil:
        """Find each component's own variance along each axis, and the floor's."""
        cdef index k, i, j, D = self.D
        cdef double least, ridge
        cdef const double* axis
        for k in range(self.K):
            for j in range(D):
                least, ridge = self.floors[k * D + j], self.ridges[k * D + j]
                if self.orientation != IDENTITY:
                    axis, least, ridge = self.axes + self.axis(k, j), 0, 0
                    for i in range(D):
                        least += axis[i] * axis[i] * self.floors[k * D + i]
                        ridge += axis[i] * axis[i] * self.ridges[k * D + i]
                self.least[k * D + j] = least
                self.own[k * D + j] = max(self.turned[self.corner(k, j)], ridge)

    cdef void pool_axes(self) noexcept nogil:
        cdef index k, j, D = self.D
        cdef double own, least
        for k in range(self.K):
            own = least = 0
            for j in range(k * D, (k + 1) * D):
                own, least = own + self.own[j] / D, max(least, self.least[j])
            for j in range(k * D, (k + 1) * D):
                self.own[j], self.least[j] = own, least

    cdef void fit_equal_variances(self) noexcept nogil:
        cdef index k
        for k in range(self.K):
            self.volumes[k] = 1
        self.fit_shape()
        self.scale_shape()

    cdef void fit_equal_shapes(self) noexcept nogil:
        """Fit the shape and the volumes in turn, from the present volumes."""
        cdef index _, k, j, D = self.D
        cdef double own, least, change
        for _ in range(MOST_ALTERNATIONS):
            self.fit_shape()
            change = 0
            for k in range(self.K):
                own = least = 0
                for j in range(D):
                    own += self.own[k * D + j] / self.spare[j]
                    least = max(least, self.least[k * D + j] / self.spare[j])
                own = max(own / D, least)
                change, self.volumes[k] = max(change, fabs(own / self.volumes[k] - 1)), own
            if change < 1e-8:
                break
        self.scale_shape()

    cdef void fit_shape(self) noexcept nogil:
        """Leave in `spare` the common shape that is best for the volumes."""
        cdef index k, j, D = self.D
        cdef double own, least
        for j in range(D):
            own = least = 0
            for k in range(self.K):
                own += self.shares[k] * self.own[k * D + j] / self.volumes[k]
                least = max(least, self.least[k * D + j] / self.volumes[k])
            self.spare[j] = max(own, least)

    cdef void scale_shape(self) noexcept nogil:
        cdef index k, j
        for k in range(self.K):
            for j in range(self.D):
                self.fitted[k * self.D + j] = self.volumes[k] * self.spare[j]

    cdef void fit_equal_volumes(self) noexcept nogil:
        """Stretch each component's own variances to one volume, by factors whose inverses
        average 1. That equation is convex in the log-volume, so Newton's method rises to its root.
        """
        cdef index _, k, n_free, D = self.D
        cdef double volume = 0, lowest = 0, total, slope, pull
        for k in range(self.K):
            self.volumes[k] = geometric_mean(self.own + k * D, D)
            volume += self.shares[k] * self.volumes[k]
            lowest = max(lowest, geometric_mean(self.least + k * D, D))
        volume = max(volume, lowest * (1 + 1e-12))
        for _ in range(MOST_ALTERNATIONS):
            total = slope = 0
            for k in range(self.K):
                pull = self.shares[k] / self.stretch(k, volume, &n_free)
                total, slope = total + pull, slope + pull * D / n_free
            if not total > 1 + 1e-10:
                break
            volume *= exp(log(total) * total / slope)

    cdef double stretch(self, index k, double volume, index* n_free) noexcept nogil:
        """Fit a component to a volume. Return the factor, and count the variances off the floor."""
        cdef index j, n_held = 0, n_before = 0, D = self.D
        cdef double factor = volume / self.volumes[k]
        cdef double* fitted = self.fitted + k * D
        while True:
            n_before, n_held = n_held, 0
            for j in range(D):
                fitted[j] = max(factor * self.own[k * D + j], self.least[k * D + j])
                n_held += fitted[j] == self.least[k * D + j]
            if n_held <= n_before or n_held == D:
                n_free[0] = max(<index> 1, D - n_held)
                return factor
            factor *= exp(log(volume / geometric_mean(fitted, D)) * D / (D - n_held))


cdef double geometric_mean(const double* values, index count) noexcept nogil:
    cdef double total = 0
    cdef index i
    for i in range(count):
        total += log(values[i])
    return exp(total / count)


def constrain_covariances(const unsigned char[::1] letters not None,
                          const double[:, ::1] own not None, const double[::1] counts not None,
                          const double[:, ::1] floors not None,
                          const double[:, ::1] present not None):
    """Return the likeliest covariances, given each component's own estimate and its count.

    Each row is a covariance: D variances, or a flattened matrix. The components form groups of
    equal size, each with three `letters` that name its form. The variance along each axis is at
    least that of the (K, D) `floors`. No result is less likely than a `present` that is allowed.
    """
    cdef index g, K, n = own.shape[0], size = own.shape[1], D = floors.shape[1]
    cdef index n_groups = letters.shape[0] // 3
    require(n > 0 and n_groups > 0 and n % n_groups == 0 and D > 0 and size in (D, D * D)
            and counts.shape[0] == floors.shape[0] == present.shape[0] == n
            and present.shape[1] == size, "covariances")
    for g in range(n_groups):
        require(size == D * D or letters[3 * g + 2] == IDENTITY, "orientations")
    K, result = n // n_groups, np.empty((n, size))
    cdef double[:, ::1] covariances = result
    cdef Decomposer group = Decomposer(K, D, size == D)
    with nogil:
        for g in range(n_groups):
            group.constrain(&letters[3 * g], &own[g * K, 0], &counts[g * K], &floors[g * K, 0],
                            &present[g * K, 0], &covariances[g * K, 0])
    return result
