# Kaldi's mel-frequency cepstral coefficients.

cdef inline vec emphasise(vec* x, index size, real pre_emphasis) noexcept nogil:
    """Remove the frames' means and apply pre-emphasis. Return their energies from before that."""
    cdef vec mean = splat(0), energy = splat(0), previous, centred
    cdef index k
    for k in range(size):
        mean += x[k]
    mean = mean / splat(size)
    previous = x[0] - mean
    for k in range(size):
        centred = x[k] - mean
        energy += centred * centred
        x[k], previous = centred - splat(pre_emphasis) * previous, centred
    return energy


def mel_cepstra(
    const real[:, :] frames,
    const double[::1] window,
    const real[:, ::1] bands,
    const real[:, ::1] transform,
    real pre_emphasis,
    real floor,
    real[:, ::1] out,
):
    """Fill `out`, (T, D), with log(band energies / floor) @ transform; column 0 is log energy.

    `bands` is (n_bands, n_fft / 2), and `transform` is (n_bands, D).
    """
    cdef index T = frames.shape[0], n_bands = bands.shape[0], D = transform.shape[1]
    cdef Spectra spectra = Spectra(window, bands.shape[1])
    spectra.check(frames)
    require(out.shape[0] == T and out.shape[1] == D and transform.shape[0] == n_bands, "cepstra")
    cdef vec* cepstra = <vec*> spectra.memory.take(max(D, 1) * sizeof(vec))
    cdef index* starts = <index*> spectra.memory.take(2 * n_bands * sizeof(index))
    cdef index* stops = starts + n_bands
    cdef index group, band, k, i
    cdef vec energy, level
    with nogil:
        for band in range(n_bands):
            starts[band], stops[band] = spectra.n_bins, 0
            for k in range(spectra.n_bins):
                if bands[band, k] != 0:
                    starts[band], stops[band] = min(starts[band], k), k + 1
        for group in range(ceil_div(T, LANES)):
            spectra.load_frames(frames, group * LANES)
            energy = emphasise(spectra.samples, spectra.size, pre_emphasis)
            spectra.transform(spectra.n_bins)
            fill(cepstra, D, 0)
            for band in range(n_bands):
                level = splat(0)
                for k in range(starts[band], stops[band]):
                    level += splat(bands[band, k]) * spectra.power[k]
                # Over the floor, so that silence gives exact zeros. That moves only column 0.
                level = vlog(vmax(level * splat(1 / floor), splat(1)))
                for k in range(D):
                    cepstra[k] += splat(transform[band, k]) * level
            cepstra[0] = vlog(vmax(energy, splat(floor)))
            for i in range(min(<index> LANES, T - group * LANES)):
                for k in range(D):
                    out[group * LANES + i, k] = lanes(cepstra + k)[i]
