"""Find drifting narrowband signals in complex voltages. `xp` is the array module: numpy or cupy."""

import math
from statistics import NormalDist
from types import ModuleType
from typing import Any, NamedTuple

Array = Any  # a numpy.ndarray or a cupy.ndarray

FALSE_ALARM_RATE = 1e-4  # the chance that noise alone gives a hit, per observation


class Hit(NamedTuple):
    frequency_hz: float  # at the start of the observation
    drift_hz_s: float
    snr: float


def channelise(xp: ModuleType, voltages: Array, sample_rate_hz: int) -> Array:
    """Return power[second, channel] in 1 Hz channels, scaled so that the noise has mean 1 and variance 1."""
    spectra = xp.fft.fft(voltages.reshape(-1, sample_rate_hz), axis=1)
    power = xp.fft.fftshift(xp.abs(spectra) ** 2, axes=1)
    return power * (math.log(2) / float(xp.median(power)))  # noise power is exponential: median = mean * ln 2


def taylor_tree(xp: ModuleType, power: Array) -> Array:
    """Return sums[d, c]: the power on the track that starts in channel c and ends d channels higher.

    Each pass joins pairs of neighbouring stretches of time, so n drift rates cost log2(n) passes instead of n.
    The number of spectra, n, must be a power of two. Tracks wrap round the band, as aliased signals do.
    """
    sums = power[:, None, :]  # [stretch of time, drift, channel]
    while len(sums) > 1:
        early, late = sums[0::2], sums[1::2]
        pairs, drifts, channels = early.shape
        sums = xp.empty((pairs, 2 * drifts, channels), dtype=power.dtype)
        for drift in range(2 * drifts):
            half = drift // 2
            sums[:, drift] = early[:, half] + xp.roll(late[:, half], half - drift, axis=1)
    return sums[0]


def threshold(spectra: int, tracks: int) -> float:
    """Return the S/N that the best of so many tracks through noise exceeds at FALSE_ALARM_RATE, at most.

    A sum of powers has a gamma distribution, whose tail is heavier than a Gaussian's. This is the
    Wilson-Hilferty approximation to its quantile.
    """
    z = -NormalDist().inv_cdf(FALSE_ALARM_RATE / tracks)
    return math.sqrt(spectra) * ((1 - 1 / (9 * spectra) + z / (3 * math.sqrt(spectra))) ** 3 - 1)


def merge(hits: list[Hit], duration_s: float) -> list[Hit]:
    """Drop each hit whose track crosses a stronger one or comes within 3 Hz of it: they share one signal's power."""

    def touch(a: Hit, b: Hit) -> bool:
        first_gap = a.frequency_hz - b.frequency_hz
        last_gap = first_gap + (a.drift_hz_s - b.drift_hz_s) * duration_s
        return first_gap * last_gap < 0 or min(abs(first_gap), abs(last_gap)) <= 3

    kept: list[Hit] = []
    for hit in sorted(hits, key=lambda hit: hit.snr, reverse=True):
        if not any(touch(hit, stronger) for stronger in kept):
            kept.append(hit)
    return sorted(kept)


def find_signals(xp: ModuleType, voltages: Array, sample_rate_hz: int, centre_hz: float) -> list[Hit]:
    """Search every channel at every drift rate from -1 to +1 Hz/s, and return one hit for each signal."""
    power = channelise(xp, xp.asarray(voltages), sample_rate_hz)
    spectra, channels = power.shape
    limit = threshold(spectra, tracks=(2 * spectra - 1) * channels)
    hits = []
    for sign in (+1, -1):  # a falling tone is a rising one in the mirrored band
        snr = (taylor_tree(xp, power[:, ::sign])[:, ::sign] - spectra) / math.sqrt(spectra)
        above = snr > limit
        for (drift, channel), value in zip(xp.argwhere(above).tolist(), snr[above].tolist(), strict=True):
            rate = sign * drift / (spectra - 1)
            start = centre_hz + channel - channels // 2 - rate / 2  # the first spectrum is centred on t = 0.5 s
            hits.append(Hit(start, rate, value))
    return merge(hits, duration_s=spectra)
