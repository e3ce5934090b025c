"""Uncorrelated unit-variance coordinates for columns that may be nearly collinear."""

import numpy as np

from fedmethods.arrays import Floats

# Directions with less than this share of the largest variance hold only rounding error.
_NUMERICAL_RANK = 1e-8


def whitener(covariance: Floats, tolerance: float = _NUMERICAL_RANK) -> Floats:
    """Return W of shape (columns, rank) with ``W.T @ covariance @ W = I``."""
    variances, directions = np.linalg.eigh(covariance)
    kept = variances > tolerance * variances.max(initial=0.0)
    whitening: Floats = directions[:, kept] / np.sqrt(variances[kept])
    return whitening


def whitened_components(values: Floats) -> Floats:
    """Return the principal components of (steps, columns) at unit variance, with blanks as 0."""
    read = ~np.isnan(values)
    mean = np.nansum(values, axis=0) / np.maximum(read.sum(axis=0), 1)
    centred = np.where(read, values - mean, 0.0)
    spread = np.sqrt(np.mean(centred**2, axis=0))
    scaled = centred / np.where(spread > 0, spread, 1.0)
    return (whitener(scaled.T @ scaled / len(scaled)).T @ scaled.T).T
