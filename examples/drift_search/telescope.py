"""A simulated radio telescope: receiver noise, with a few faint drifting tones hidden in it."""

import random
from typing import NamedTuple

import numpy as np

CENTRE_HZ = 1_420_405_752.0  # the hydrogen line
SAMPLE_RATE_HZ = 32_768  # samples are complex, so this is also the bandwidth
DURATION_S = 256


class Signal(NamedTuple):
    frequency_hz: float  # at the start of the observation
    drift_hz_s: float
    snr: float  # what a search with no losses would measure in 1 Hz channels


def planted(observation: int) -> list[Signal]:
    """Return the signals hidden in an observation: none to three, each in its own part of the band."""
    rng = random.Random(observation)
    return [
        Signal(
            frequency_hz=CENTRE_HZ + SAMPLE_RATE_HZ * (part + rng.uniform(-0.1, 0.1)),
            drift_hz_s=rng.choice([-1, 1]) * rng.uniform(0.1, 0.9),
            snr=rng.uniform(20, 30),
        )
        for part in (-0.3, 0.0, 0.3)
        if rng.random() < 0.4
    ]


def record(observation: int, signals: list[Signal]) -> np.ndarray:
    """Return complex baseband voltages: white noise of unit power, seeded by the observation, plus the signals."""
    noise = np.random.default_rng(observation).standard_normal(2 * SAMPLE_RATE_HZ * DURATION_S, dtype=np.float32)
    noise *= 0.5**0.5
    voltages = noise.view(np.complex64)
    for second, block in enumerate(voltages.reshape(DURATION_S, SAMPLE_RATE_HZ)):
        t = second + np.arange(SAMPLE_RATE_HZ) / SAMPLE_RATE_HZ
        for signal in signals:
            power = signal.snr / (SAMPLE_RATE_HZ * DURATION_S**0.5)  # the radiometer equation
            cycles = (signal.frequency_hz - CENTRE_HZ) * t + signal.drift_hz_s * t**2 / 2
            block += power**0.5 * np.exp(2j * np.pi * cycles)
    return voltages
