"""One variable's slopes on its parents: at each site, and for the sites that have not changed it.

Pooling every site would be wrong here. A site that has cut the variable from its parents has a
slope of zero, and would pull the estimate towards that.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, special

from fedmethods.arrays import Floats

_PRIOR = np.log([0.8, 0.1, 0.1])
"""A site follows the shared slopes, has cut the variable from its parents, or has its own."""
_PASSES = 30
_CONSTANT = 1e-9
"""Variances are relative to the pooled one, and one below this is rounding error."""
_LEAST_INFORMATION = 0.25
"""Doubt about which sites were cut may at most double a standard error."""
CONFIDENCE = 0.95


@dataclass(frozen=True)
class SiteFit:
    """A regression at one site. `slopes` is the (regressors, targets) matrix, row by row."""

    slopes: Floats
    precision: Floats
    rank: int
    rows: float


@dataclass(frozen=True)
class Pooled:
    """Slopes for the federation. If they `vary` between sites, these are their mean."""

    slopes: Floats
    covariance: Floats
    vary: bool


def site_fit(
    covariance: Floats, rows: float, targets: Sequence[int], regressors: Sequence[int]
) -> SiteFit | None:
    """Return the least-squares fit, or None if this site cannot say anything about it.

    It is held as a precision, which stays meaningful where a regressor is constant.
    """
    gram = covariance[np.ix_(regressors, regressors)]
    inverse, rank = linalg.pinvh(gram, atol=_CONSTANT, return_rank=True)
    shared = covariance[np.ix_(regressors, targets)]
    slopes = inverse @ shared
    residual = covariance[np.ix_(targets, targets)] - shared.T @ slopes
    noise_precision, noise_rank = linalg.pinvh(residual, atol=_CONSTANT, return_rank=True)
    freedom = rows - 1 - rank
    if rank == 0 or noise_rank == 0 or freedom < 1:
        return None
    precision = np.asarray(freedom * np.kron(gram, noise_precision), dtype=np.float64)
    return SiteFit(slopes.ravel(), precision, rank * noise_rank, rows)


def pool(fits: Sequence[SiteFit]) -> Pooled:
    """Return the slopes that the unchanged sites share, by EM over each site's state."""
    # The likelihood has a peak near each group of like sites, so start from every site.
    climbs = [_climb(fits, fit.slopes) for fit in fits]
    _, slopes, states = max(climbs, key=lambda climb: climb[0])
    shared, _, own = states.T
    connected = [fit for fit, state in zip(fits, states, strict=True) if state[1] < 0.5]
    if len(connected) > 1 and 2 * np.count_nonzero(own > 0.5) >= len(connected):
        return _mean_over_sites(connected)
    information = np.tensordot(shared, np.array([fit.precision for fit in fits]), 1)
    # Louis (1982): what is not known about the sites' states is taken off the information.
    pulls = [fit.precision @ (fit.slopes - slopes) for fit in fits]
    doubt = sum(w * (1 - w) * np.outer(pull, pull) for w, pull in zip(shared, pulls, strict=True))
    covariance = np.asarray(linalg.pinvh(information), dtype=np.float64)
    lost = float(np.linalg.eigvals(covariance @ doubt).real.max())
    # Sites that scatter more than chance explains widen the interval, as in a meta-analysis.
    freedom = shared @ [fit.rank for fit in fits] - len(slopes)
    scatter = shared @ _misfit(fits, slopes) / freedom if freedom >= 1 else 1.0
    widening = max(1.0, scatter) / max(1 - lost, _LEAST_INFORMATION)
    return Pooled(slopes, widening * covariance, vary=False)


def _misfit(fits: Sequence[SiteFit], slopes: Floats) -> Floats:
    """Return each site's chi-squared distance from `slopes`."""
    return np.array([(fit.slopes - slopes) @ fit.precision @ (fit.slopes - slopes) for fit in fits])


def _climb(fits: Sequence[SiteFit], slopes: Floats) -> tuple[float, Floats, Floats]:
    """Return the log-likelihood, the slopes and each site's state probabilities at a peak."""
    cut = -_misfit(fits, np.zeros_like(slopes)) / 2
    # Slopes of its own fit a site exactly, and cost it what BIC charges for them.
    own = np.array([-fit.rank * np.log(fit.rows) / 2 for fit in fits])
    precisions = np.array([fit.precision for fit in fits])
    weighted = np.array([fit.precision @ fit.slopes for fit in fits])
    for _ in range(_PASSES):
        joint = _PRIOR + np.column_stack([-_misfit(fits, slopes) / 2, cut, own])
        states = special.softmax(joint, axis=1)
        shared = states[:, 0]
        previous = slopes
        slopes = np.linalg.lstsq(np.tensordot(shared, precisions, 1), shared @ weighted)[0]
        if np.allclose(slopes, previous, rtol=0, atol=1e-6):
            break
    return float(special.logsumexp(joint, axis=1).sum()), slopes, states


def _mean_over_sites(fits: Sequence[SiteFit]) -> Pooled:
    slopes = np.array([fit.slopes for fit in fits])
    count, tail = len(fits), (1 + CONFIDENCE) / 2
    # The spread comes from a few sites, so a normal interval is widened to Student's.
    widening = (special.stdtrit(count - 1, tail) / special.ndtri(tail)) ** 2
    spread = np.atleast_2d(np.cov(slopes, rowvar=False))
    return Pooled(slopes.mean(axis=0), widening * spread / count, vary=True)
