# Anderson's extrapolation of a fixed-point iteration, from the last few steps.

cdef enum:
    N_REMEMBERED = 4


cdef inline double dot(const double* a, const double* b, index n) noexcept nogil:
    cdef double totals[8]
    cdef index i, j
    memset(totals, 0, sizeof(totals))
    for i in range(n // 8):
        for j in range(8):
            totals[j] += a[8 * i + j] * b[8 * i + j]
    for i in range(n - n % 8, n):
        totals[0] += a[i] * b[i]
    for j in range(1, 8):
        totals[0] += totals[j]
    return totals[0]


cdef struct Mixer:
    double* ends   # (N_REMEMBERED + 1, size): the changes from step to step, then the latest
    double* steps  # the same for the differences between each step's end and its start
    index size, n_seen


cdef Mixer new_mixer(Memory memory, index size) except *:
    cdef index n = (N_REMEMBERED + 1) * size
    cdef double* ends = <double*> memory.take(2 * n * sizeof(double))
    memset(ends, 0, 2 * n * sizeof(double))
    return Mixer(ends, ends + n, size, 0)


cdef double mix_steps(
    Mixer* mixer, const double* start, const double* end, double reach, double* point
) noexcept nogil:
    """Note a step, and write a point at most `reach` steps beyond it. `point` may be `start`.

    Return how many steps the extrapolation would have gone without that limit.
    """
    cdef index i, j, n = mixer.size, n_changes = min(mixer.n_seen, <index> N_REMEMBERED)
    cdef index slot = max(mixer.n_seen - 1, 0) % N_REMEMBERED
    cdef double* latest = mixer.ends + N_REMEMBERED * n
    cdef double* step = mixer.steps + N_REMEMBERED * n
    cdef double mix[N_REMEMBERED]
    for j in range(n):
        mixer.ends[slot * n + j] = end[j] - latest[j]
        mixer.steps[slot * n + j] = end[j] - start[j] - step[j]
        latest[j], step[j] = end[j], end[j] - start[j]
    mixer.n_seen += 1

    find_mix(mixer.steps, step, n_changes, n, mix)
    memset(point, 0, n * sizeof(double))
    for i in range(n_changes):
        subtract_multiple(point, mixer.ends + i * n, mix[i], n)
    cdef double length = sqrt(dot(point, point, n) / dot(step, step, n))
    cdef double scale = min(1.0, reach / length)
    if dot(point, step, n) < 0:  # that way lies a saddle; the way up is the opposite one
        scale = -scale
    for j in range(n):
        point[j] = end[j] + scale * point[j]
    return length


cdef void find_mix(
    const double* changes, const double* step, index m, index n, double* mix
) noexcept nogil:
    """Find the mix of the changes in step, (m, n), that comes nearest to the latest step."""
    cdef double gram[N_REMEMBERED][N_REMEMBERED + 1]
    cdef index i, j
    for i in range(m):
        for j in range(i + 1):
            gram[i][j] = gram[j][i] = dot(changes + i * n, changes + j * n, n)
        gram[i][i] = gram[i][i] * (1 + 1e-8) + 1e-300
        gram[i][m] = dot(changes + i * n, step, n)
    for i in range(m):
        for j in range(m):
            if j != i:
                subtract_multiple(gram[j], gram[i], gram[j][i] / gram[i][i], m + 1)
    for i in range(m):
        mix[i] = gram[i][m] / gram[i][i]


cdef class Anderson:
    """Remembers the last steps of one iteration, whose points have `size` coordinates."""

    cdef Memory memory
    cdef Mixer mixer

    def __init__(self, index size):
        self.memory = Memory()
        self.mixer = new_mixer(self.memory, size)

    def extrapolate(
        self, const double[::1] start not None, const double[::1] end not None, double reach
    ):
        """Note a step. Return a point at most `reach` steps beyond it, and how far it wanted."""
        require(start.shape[0] == end.shape[0] == self.mixer.size, "vectors")
        result = np.empty(self.mixer.size)
        cdef double[::1] point = result
        return result, mix_steps(&self.mixer, &start[0], &end[0], reach, &point[0])
