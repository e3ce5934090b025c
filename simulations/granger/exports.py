"""What a plant's historian adds to its readings. None of it changes the graph."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from fedmethods.arrays import Floats

_RAMP_STEPS = 5
_GAP_RUNS = 3


@dataclass(frozen=True, kw_only=True)
class Flaws:
    """The flaws of an export. Sizes are in standard deviations of each sensor.

    Attributes
    ----------
    cycle, cycle_period, cycle_wobble
        A shift pattern that all sites share, its period in steps, and the standard deviation of
        the log of its size from one period to the next.
    trend, drift
        A smooth trend that all sites share, and how far each sensor's own random walk gets.
    shutdown, gaps
        The shares of steps in one stop of the whole plant, and missing from each site's file.
    blanks, spikes
        The shares of cells that are empty, and that are far off.
    """

    cycle: float = 0.0
    cycle_period: float = 96.0
    cycle_wobble: float = 0.0
    trend: float = 0.0
    drift: float = 0.0
    shutdown: float = 0.0
    gaps: float = 0.0
    blanks: float = 0.0
    spikes: float = 0.0


def exported(
    readings: Floats, spread: Floats, flaws: Flaws, seed: int, *, after: int = 0
) -> Floats:
    """Return (sites, steps, sensors) readings with the flaws, and NaN where there is none.

    With `after` they continue a record of that many steps and the same seed: its cycle, trend and
    drift run on, and there is no shutdown.
    """
    sites, length, sensors = readings.shape
    steps, normal_length = after + np.arange(length), after or length
    lasting, wobbling, walking = (np.random.default_rng([seed, stream]) for stream in range(3))
    passing = np.random.default_rng([seed, 3, after])
    cycle_gain, trend_gain = lasting.normal(size=(2, sites, 1, sensors))
    lateness, trend_phase = lasting.uniform(0, 0.1, (sites, 1)), lasting.uniform(0, 2 * np.pi)
    values = readings / spread[:, None]

    if flaws.cycle:
        period, phase = np.divmod(steps / flaws.cycle_period + lateness, 1)
        sizes = np.exp(wobbling.normal(0, flaws.cycle_wobble, int(period.max()) + 1))
        # A day shift that starts sharply and winds down slowly, less its rough mean.
        shift = special.expit((phase - 0.27) / 0.008) * special.expit((0.74 - phase) / 0.025)
        values += (
            flaws.cycle * cycle_gain * (2.1 * shift * sizes[period.astype(int)] - 1)[..., None]
        )
    if flaws.trend:
        share = steps / normal_length
        curve = 2.5 * share + np.cos(3 * np.pi * share + trend_phase)
        values += flaws.trend * trend_gain * curve[:, None]
    if flaws.drift:
        walk = walking.normal(0, normal_length**-0.5, (after + length, sites, sensors)).cumsum(0)
        values += flaws.drift * walk[after:].transpose(1, 0, 2)
    if flaws.shutdown and not after:
        begin = passing.uniform(0.1, 0.9 - flaws.shutdown) * length
        down, up = begin + passing.integers(_RAMP_STEPS + 1, size=(2, sites, 1))
        depth = np.minimum(steps - down, up + flaws.shutdown * length - steps) / _RAMP_STEPS
        idle = 0.05 * values - passing.uniform(2, 10, (sites, 1, sensors))
        values += np.clip(depth, 0, 1)[..., None] * (idle - values)
    if flaws.spikes:
        hit = passing.random(values.shape) < flaws.spikes
        values[hit] += passing.choice([-1, 1], hit.sum()) * passing.uniform(8, 30, hit.sum())
    if flaws.blanks:
        values[passing.random(values.shape) < flaws.blanks] = np.nan
    if run := round(flaws.gaps * length / _GAP_RUNS):
        for site in values:
            for part in np.array_split(site, _GAP_RUNS):
                start = passing.integers(len(part) - run + 1)
                part[start : start + run] = np.nan
    return values * spread[:, None]
