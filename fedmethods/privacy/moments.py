"""A site's first two moments, released once through the Gaussian mechanism.

Each row is standardised with public values, shrunk into a ball of squared radius C², and given
a leading 1. The statistic is the sum of these vectors' outer products, which holds the sums and
the cross products. For any two such vectors x and y,

    ‖xxᵀ − yyᵀ‖² = ‖x‖⁴ + ‖y‖⁴ − 2 (x·y)² ≤ 2 (C² + 1)²,

so replacing one row moves it by at most √2 (C² + 1) in Frobenius norm. All that the coordinator
does with the noisy statistic is post-processing, and costs nothing more.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedmethods.arrays import Floats, Ints
from fedmethods.discovery.layout import Layout, Scale, expand
from fedmethods.discovery.moments import Moments
from fedmethods.privacy import noise

_TIGHTEST_BALL, _LOOSEST_BALL = 0.7, 6.0
"""The bounds of C² for each column. A standardised row has a squared norm of about 1 for each."""
_BALL_GROWTH = 0.25
"""Between them, C² for each column is this times the cube root of the signal-to-noise ratio.
That follows the most accurate ball over sweeps of rows and ε on synthetic federations."""
_FARTHEST = 1e6
"""Standardised cells are cut here first, so that squaring them cannot overflow."""
_SMALLEST_EIGENVALUE = 1e-9


@dataclass(frozen=True)
class MomentsMechanism:
    """The public facts that fix the mechanism at one site.

    Attributes
    ----------
    scale
        Each variable's declared centre and spread. Those of a category are not used.
    """

    layout: Layout
    scale: Scale
    rows: int
    epsilon: float
    delta: float

    @staticmethod
    def length(layout: Layout) -> int:
        """Return how many numbers are released: one triangle of a matrix with a row for the 1."""
        side = layout.columns + 1
        return side * (side + 1) // 2

    @cached_property
    def squared_radius(self) -> float:
        """C². A wider ball shrinks fewer rows and needs more noise, which many rows can bear."""
        columns = self.layout.columns
        signal = self.rows / (columns * noise.gaussian_deviation(self.epsilon, self.delta))
        return columns * min(max(_BALL_GROWTH * math.cbrt(signal), _TIGHTEST_BALL), _LOOSEST_BALL)

    @property
    def sensitivity(self) -> float:
        """How far one replaced row can move the statistic, rounding errors included."""
        squared_norm = self.squared_radius + 1
        # A sum of n terms is off by at most n roundings of their total size, in both data sets.
        rounding = (self.rows + self.layout.columns) ** 2 * float(np.finfo(float).eps)
        return squared_norm * (math.sqrt(2) + 2 * rounding)

    @property
    def deviation(self) -> float:
        """The deviation of the noise on each released number."""
        return self.sensitivity * noise.gaussian_deviation(self.epsilon, self.delta)

    def statistic(self, values: Floats) -> Floats:
        """Return the protected statistic of a (rows, variables) table. A blank is the centre."""
        centres, spreads = self._column_scale
        with np.errstate(over="ignore"):
            standardised = (expand(values, self.layout) - centres) / spreads
        rows = np.clip(np.nan_to_num(standardised), -_FARTHEST, _FARTHEST)
        squared_norms = np.einsum("rc,rc->r", rows, rows)
        rows *= np.sqrt(self.squared_radius / np.maximum(squared_norms, self.squared_radius))[
            :, None
        ]
        augmented = np.column_stack([np.ones(len(rows)), rows])
        triangle, weights = self._triangle
        return np.asarray((augmented.T @ augmented)[triangle] * weights)

    def release(self, values: Floats) -> Floats:
        """Return the statistic with its noise. This spends the whole of (ε, δ)."""
        return noise.add_gaussian(self.statistic(values), self.deviation)

    @property
    def covariance_noise(self) -> float:
        """The deviation that the noise gives a covariance of two standardised columns."""
        return self.deviation / (math.sqrt(2) * self.rows)

    def estimate(self, released: Floats) -> tuple[Floats, Floats]:
        """Return the standardised means and covariance. The latter may be indefinite."""
        triangle, weights = self._triangle
        upper = np.zeros((self.layout.columns + 1,) * 2)
        upper[triangle] = released / weights
        averages = (upper + np.triu(upper, 1).T) / self.rows
        means = averages[0, 1:]
        bessel = self.rows / max(self.rows - 1, 1)
        return means, bessel * (averages[1:, 1:] - np.outer(means, means))

    def in_own_units(self, means: Floats, covariance: Floats, effective_rows: float) -> Moments:
        """Undo the standardisation."""
        centres, spreads = self._column_scale
        covariance = covariance * np.outer(spreads, spreads)
        return Moments.complete(
            self.layout, self.rows, effective_rows, centres + means * spreads, covariance
        )

    @cached_property
    def _column_scale(self) -> tuple[Floats, Floats]:
        """An indicator is standardised as if all its variable's levels were equally common."""
        variable = self.layout.column_variable
        levels = np.array(self.layout.levels)[variable]
        share = 1 / np.maximum(levels, 2)
        return (
            np.where(levels > 0, share, self.scale.centres[variable]),
            np.where(levels > 0, np.sqrt(share * (1 - share)), self.scale.spreads[variable]),
        )

    @cached_property
    def _triangle(self) -> tuple[tuple[Ints, Ints], Floats]:
        """An entry off the diagonal stands for two, so √2 makes lengths Frobenius norms."""
        first, second = np.triu_indices(self.layout.columns + 1)
        return (first, second), np.where(first == second, 1.0, math.sqrt(2))


def recover_moments(
    mechanisms: Sequence[MomentsMechanism], releases: Sequence[Floats]
) -> list[Moments]:
    """Turn the sites' noisy statistics into moments that a score can take at face value.

    Noise of deviation t on a covariance gives a partial correlation about h·t, where h is the
    mean diagonal of the inverse covariance. That adds to sampling noise of 1/√n, so the site
    counts as ``1 / (1/n + (h·t)²)`` rows, and noise does not pass for edges.
    """
    estimates = [m.estimate(released) for m, released in zip(mechanisms, releases, strict=True)]
    rows = np.array([mechanism.rows for mechanism in mechanisms], dtype=np.float64)
    noises = np.array([mechanism.covariance_noise for mechanism in mechanisms])
    shares = rows / rows.sum()
    pooled = np.average([covariance for _, covariance in estimates], axis=0, weights=shares)
    pooled = _with_floor(pooled, float(np.linalg.norm(shares * noises)))
    amplification = np.diag(np.linalg.inv(pooled)).mean()
    effective_rows = np.minimum(1 / (1 / rows + (amplification * noises) ** 2), rows)
    # Noise of deviation t on every entry moves the eigenvalues by about t·√columns. Left lower,
    # a site's smallest ones would show relations far tighter than any that it has.
    floors = noises * math.sqrt(len(pooled))
    return [
        mechanism.in_own_units(means, _with_floor(covariance, floor), worth)
        for mechanism, (means, covariance), floor, worth in zip(
            mechanisms, estimates, floors.tolist(), effective_rows.tolist(), strict=True
        )
    ]


def _with_floor(covariance: Floats, floor: float) -> Floats:
    """Raise the eigenvalues to `floor`: a variance below the noise cannot have been measured."""
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    least = max(floor, _SMALLEST_EIGENVALUE * np.abs(eigenvalues).max())
    floored = (eigenvectors * np.maximum(eigenvalues, least)) @ eigenvectors.T
    return np.asarray((floored + floored.T) / 2)
