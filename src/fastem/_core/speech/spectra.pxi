# Power spectra of LANES frames of audio at once, a frame to a lane.

from libc.math cimport cos, sin


@cython.final
cdef class Spectra:
    """Loads frames into `samples`, and turns those into `power`, up to half the sample rate."""

    cdef Memory memory
    cdef index size, n_bins
    cdef const real* window
    cdef real* cosines  # and sines, of pi k / n_bins
    cdef real* sines
    cdef index* in_order
    cdef index* bit_reversed
    cdef vec* samples
    cdef vec* pairs  # real and imaginary parts
    cdef vec* power

    def __init__(self, const double[::1] window, index n_bins):
        require(n_bins > 1 and n_bins & (n_bins - 1) == 0, "a power of 2")
        require(0 < window.shape[0] <= 2 * n_bins, "window")
        self.memory, self.size, self.n_bins = Memory(), window.shape[0], n_bins
        self.window = self.memory.converted(window, self.size)
        self.cosines, self.sines = self.memory.reals(n_bins), self.memory.reals(n_bins)
        self.in_order = <index*> self.memory.take(self.size * sizeof(index))
        self.bit_reversed = <index*> self.memory.take(n_bins * sizeof(index))
        self.samples = <vec*> self.memory.take(5 * n_bins * sizeof(vec))
        self.pairs, self.power = self.samples + 2 * n_bins, self.samples + 4 * n_bins
        cdef index k
        for k in range(self.size):
            self.in_order[k] = k
        self.bit_reversed[0] = 0
        for k in range(n_bins):
            self.cosines[k], self.sines[k] = cos(M_PI * k / n_bins), sin(M_PI * k / n_bins)
            self.bit_reversed[k] = self.bit_reversed[k // 2] // 2 + k % 2 * n_bins // 2

    cdef int check(self, const real[:, :] frames) except -1:
        return require(frames.shape[1] == self.size and frames.strides[1] == sizeof(real), "frames")

    cdef void load_frames(self, const real[:, :] frames, index first) noexcept nogil:
        """Load from frame `first` on. The last frame fills any lanes that are left."""
        cdef const real* rows[LANES]
        cdef index i
        for i in range(LANES):
            rows[i] = &frames[min(first + i, frames.shape[0] - 1), 0]
        transpose(rows, 0, self.size, self.samples, self.in_order)

    cdef void transform(self, index n_wanted) noexcept nogil:
        """Apply the window, and find the first `n_wanted` bins of `power`."""
        cdef index n = self.n_bins, k, other
        cdef vec* z = self.pairs
        cdef vec even_real, even_imag, odd_real, odd_imag, c, s
        # Even samples are the real parts and odd ones the imaginary, which halves the transform.
        fill(z, 2 * n, 0)
        for k in range(self.size):
            z[2 * self.bit_reversed[k >> 1] + (k & 1)] = self.samples[k] * splat(self.window[k])
        self.butterflies()
        for k in range(n_wanted):
            other = (n - k) & (n - 1)
            even_real, even_imag = z[2 * k] + z[2 * other], z[2 * k + 1] - z[2 * other + 1]
            odd_real, odd_imag = z[2 * k + 1] + z[2 * other + 1], z[2 * other] - z[2 * k]
            c, s = splat(self.cosines[k]), splat(self.sines[k])
            even_real += c * odd_real + s * odd_imag
            even_imag += c * odd_imag - s * odd_real
            self.power[k] = splat(0.25) * (even_real * even_real + even_imag * even_imag)

    cdef void butterflies(self) noexcept nogil:
        """The radix-2 FFT of `pairs`, which start in bit-reversed order."""
        cdef index n = self.n_bins, half = 1, stride = self.n_bins, k
        cdef vec* end = self.pairs + 2 * n
        cdef vec* a
        cdef vec* b
        cdef vec c, s, turned_real, turned_imag
        while half < n:
            for k in range(half):
                c, s = splat(self.cosines[k * stride]), splat(self.sines[k * stride])
                a = self.pairs + 2 * k
                while a < end:
                    b = a + 2 * half
                    turned_real, turned_imag = c * b[0] + s * b[1], c * b[1] - s * b[0]
                    b[0], b[1], a[0], a[1] = (
                        a[0] - turned_real, a[1] - turned_imag,
                        a[0] + turned_real, a[1] + turned_imag,
                    )
                    a += 4 * half
            half, stride = 2 * half, stride // 2
