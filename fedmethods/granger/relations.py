"""Watching the sensors that the model leaves out because they are constant or computed.

Such a sensor tells nothing in normal operation, but it may be the one that fails.
"""

from dataclasses import dataclass

import numpy as np

from fedmethods.arrays import Bools, Floats

# A relation is broken by an error this many times the worst normal one, which is only rounding.
_ERROR_MARGIN = 10.0
_RELATIVE_ROUNDING = 1e-9


@dataclass(frozen=True)
class Relations:
    """Each watched sensor is ``offset + used @ slopes``, to within its tolerance."""

    offsets: Floats
    slopes: Floats
    tolerances: Floats

    def broken(self, used: Floats, watched: Floats) -> Bools:
        """Mark the watched sensors that leave their relation in some row."""
        expected = np.tile(self.offsets, (len(used), 1))
        # A constant sensor is checked even in rows where the others are blank.
        computed = self.slopes.any(axis=0)
        expected[:, computed] += used @ self.slopes[:, computed]
        return np.asarray(np.any(np.abs(watched - expected) > self.tolerances, axis=0))


def fit_relations(used: Floats, watched: Floats) -> Relations:
    """Learn how each constant or tied sensor follows from the used ones."""
    offsets = np.fmax.reduce(watched, axis=0)
    slopes = np.zeros((used.shape[1], watched.shape[1]))
    tolerances = _RELATIVE_ROUNDING * np.fmax.reduce(np.abs(watched), axis=0)
    for sensor in np.flatnonzero(offsets > np.fmin.reduce(watched, axis=0)):
        complete = ~(np.isnan(used).any(axis=1) | np.isnan(watched[:, sensor]))
        inputs, values = used[complete], watched[complete, sensor]
        centre = inputs.mean(axis=0)
        slopes[:, sensor] = np.linalg.lstsq(inputs - centre, values - values.mean())[0]
        offsets[sensor] = values.mean() - centre @ slopes[:, sensor]
        errors = values - offsets[sensor] - inputs @ slopes[:, sensor]
        tolerances[sensor] += _ERROR_MARGIN * np.abs(errors).max()
    return Relations(offsets, slopes, tolerances)
