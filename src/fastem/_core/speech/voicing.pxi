# The harmonics of a voice. Arrays have a row for each frequency, along which time runs.

cdef inline void slide(real* row, index length, index size, bint is_max) noexcept nogil:
    """Replace each value with the extreme of `size` values from there on, by doubling."""
    cdef index covered = 1, step, i
    cdef vec* vectors = <vec*> row
    cdef vec later
    while covered < size:
        step = min(covered, size - covered)
        length, covered = length - step, covered + step
        for i in range(ceil_div(length, LANES)):
            later = load(row + i * LANES + step)
            vectors[i] = vmax(vectors[i], later) if is_max else vmin(vectors[i], later)


cdef void find_background(
    const real* power, index T, index smoothing, index duration, real* out
) noexcept nogil:
    """Leave in `out` the greatest level that the smoothed power holds for `duration` frames."""
    cdef index t, k, length = T + 2 * (duration - 1)
    cdef real* smooth = out + duration - 1
    memset(out, 0, (length + LANES) * sizeof(real))
    for k in range(-(smoothing // 2), smoothing // 2 + 1):
        for t in range(max(0, -k), min(T, T - k)):
            smooth[t] += power[t + k] * (<real> 1 / smoothing)
    slide(out, length, duration, False)
    slide(out, length - (duration - 1), duration, True)


def spectral_ripple(
    const real[:, :] frames,
    const double[::1] window,
    index n_fft,
    index smoothing,
    index duration,
    real leakage,
    real[:, ::1] out,
):
    """Fill `out`, (n_bins, T), with log(1 + power / background) less its mean over 15 bins.

    The background is at least `leakage` times the frame's mean power.
    """
    cdef index T = frames.shape[0], n_bins = out.shape[0], width = ceil_div(T, LANES), reach = 7
    cdef Spectra spectra = Spectra(window, n_fft // 2)
    spectra.check(frames)
    require(out.shape[1] == T and reach < n_bins <= n_fft // 2 and duration > 0, "ripple")
    cdef vec* levels = <vec*> spectra.memory.take(n_bins * width * sizeof(vec))
    cdef vec* least = <vec*> spectra.memory.reals(width * LANES)
    cdef vec* envelope = <vec*> spectra.memory.reals(width * LANES)
    cdef vec* background = <vec*> spectra.memory.reals(T + 2 * duration + 2 * LANES)
    cdef vec* row
    cdef index i, k, entering, leaving
    with nogil:
        for i in range(width):
            spectra.load_frames(frames, i * LANES)
            spectra.transform(n_bins)
            least[i] = splat(1e-20)
            for k in range(n_bins):
                levels[k * width + i] = spectra.power[k]
                least[i] += splat(leakage / n_bins) * spectra.power[k]
        for k in range(n_bins):
            row = levels + k * width
            find_background(lanes(row), T, smoothing, duration, lanes(background))
            for i in range(width):
                row[i] = vlog(splat(1) + row[i] / vmax(background[i], least[i]))
        for k in range(-reach - 1, reach):
            for i in range(width):
                envelope[i] += levels[mirrored(k, n_bins) * width + i]
        for k in range(n_bins):
            entering, leaving = mirrored(k + reach, n_bins), mirrored(k - reach - 1, n_bins)
            for i in range(width):
                envelope[i] += levels[entering * width + i] - levels[leaving * width + i]
                background[i] = levels[k * width + i] - envelope[i] / splat(2 * reach + 1)
            memcpy(&out[k, 0], background, T * sizeof(real))


cdef inline index mirrored(index k, index size) noexcept nogil:
    return -1 - k if k < 0 else min(k, 2 * size - 1 - k)


def track_pitch(const real[:, ::1] fits, real cost, real most_gain, real most_sum):
    """Return each frame's best sum of (fit - cost) along a track of pitch that ends there, (T,).

    `fits` is (T, n_pitches), and a track moves by up to two pitches a frame. This is Page's
    cumulative sum, for all tracks at once. A track whose last fit is under the cost is passed over.
    """
    cdef index T = fits.shape[0], P = fits.shape[1], t, i
    require(P > 0 and P % LANES == 0, "pitches")
    sums = np.zeros(T)
    cdef double[::1] best = sums
    cdef Memory memory = Memory()
    cdef real* old = memory.reals(P + 2 * LANES) + <index> LANES
    cdef real* new = memory.reals(P + 2 * LANES) + <index> LANES
    cdef real* here
    cdef vec gain, total, top
    with nogil:
        for t in range(T):
            top = splat(0)
            for i in range(P // LANES):
                here, gain = old + i * LANES, load(&fits[t, i * LANES]) - splat(cost)
                total = vmax(vmax(load(here - 2), load(here - 1)), load(here))
                total = vmax(vmax(load(here + 2), load(here + 1)), total)
                total = vmin(vmax(total + vmin(gain, splat(most_gain)), splat(0)), splat(most_sum))
                (<vec*> new)[i] = total
                top = vmax(top, if_less(splat(0), gain, total, splat(0)))
            for i in range(LANES):
                best[t] = max(best[t], lanes(&top)[i])
            old, new = new, old
    return sums
