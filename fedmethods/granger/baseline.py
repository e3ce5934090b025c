"""What the network fails to predict about one site: normally, and in a window of an incident.

A site that only follows a faulty neighbour is still well predicted, however far it strays. The
site where the fault enters is not. Its surprise is ``ε = y − Cov(y) W ŝ``, with ŝ its states as
predicted from every site's past.
"""

from dataclasses import dataclass, replace

import numpy as np

from fedmethods.arrays import Bools, Floats, Ints
from fedmethods.granger.whitening import whitener
from fedmethods.granger.windows import Windows, detection_windows

# The limits are checked on the rest of the record, after a refit on this share of it.
REFIT_SHARE = 0.75
_RANK_TOLERANCE = 1e-6
# The surprise is correlated over a few times the model's lags.
_AUTOCOVARIANCES_PER_LAG = 4
# A limit is this many times the highest normal score, and never below the lowest.
_LIMIT_MARGIN = 2.0
_LOWEST_LIMIT = 10.0
# Spells of noise are sought over this many rows, the length of a short detection window.
_SPELL_ROWS = 20


@dataclass(frozen=True)
class Baseline:
    """A site's surprise in normal operation.

    `whitening` makes it white, in coordinates whose long-run covariance is the diagonal
    `long_run`. `energy_spread` is the long-run standard deviation of its squared length there,
    widened if it has noisy spells. `loudest` is its variance in the noisiest window, as a multiple
    of the usual one.
    """

    loadings: Floats
    mean: Floats
    whitening: Floats
    long_run: Floats
    energy_spread: float
    loudest: float
    rows: int
    limit: float

    def whitened(self, rows: Floats, predicted: Floats) -> Floats:
        """Return the white surprise of standardised rows, NaN where there is no prediction."""
        return (rows - predicted @ self.loadings.T - self.mean) @ self.whitening

    def scores(self, whitened: Floats, windows: Windows) -> Floats:
        """Score each window by the larger of a shift in mean and a rise in variance.

        Both are in standard deviations of what normal operation would give. A mean strays further
        in a noisy spell, so the shift is judged by the window's own noise. Noise beyond any of
        normal operation is part of the fault, and must not make its shift look smaller.
        """
        size = whitened.shape[1]
        counts, squared_means, loudness = _window_moments(whitened, windows)
        # The normal mean is itself an estimate, from `rows` rows.
        distance = squared_means @ (1 / self.long_run) * counts / (1 + counts / self.rows)
        shift = (distance / np.clip(loudness, 1, self.loudest) - size) / np.sqrt(2 * size)
        rise = np.sqrt(counts) * size * (loudness - 1) / self.energy_spread
        return np.asarray(np.maximum(shift, rise))

    def sensor_scores(self, whitened: Floats) -> Floats:
        """Return for each sensor the mean squared part of the surprise that is its alone.

        That is ``(Σ⁻¹ε)_j² / (Σ⁻¹)_jj``, which is about 1 in normal operation.
        """
        own = whitened[~np.isnan(whitened[:, 0])] @ self.whitening.T
        precision = np.sum(self.whitening**2, axis=1)
        return np.asarray(np.mean(own**2, axis=0) / np.maximum(precision, _RANK_TOLERANCE))


def early_rows(present: Bools) -> Bools:
    """Mark the first `REFIT_SHARE` of the present rows."""
    seen: Ints = np.cumsum(present)
    return present & (seen <= REFIT_SHARE * int(seen[-1]))


def fit_baseline(
    rows: Floats, directions: Floats, predicted: Floats, predicted_early: Floats, lags: int
) -> Baseline:
    """Describe the normal surprise, and set the limit above which a score is an alarm.

    `predicted_early` comes from a model that saw only the early rows. A baseline that drifts
    scores high on the late ones, which raises the limit.
    """
    present = ~np.isnan(predicted[:, 0])
    early = early_rows(present)
    loadings = rows[present].T @ (rows[present] @ directions) / present.sum()
    baseline = _describe(rows, predicted, loadings, lags)
    refit = _describe(np.where(early[:, None], rows, np.nan), predicted_early, loadings, lags)
    late = slice(int(np.flatnonzero(early)[-1]) + 1, None)
    highest = 0.0
    for model, whitened in (
        (baseline, baseline.whitened(rows, predicted)),
        (refit, refit.whitened(rows[late], predicted_early[late])),
    ):
        windows = detection_windows(~np.isnan(whitened[:, 0]), baseline.rows)
        highest = float(model.scores(whitened, windows).max(initial=highest))
    limit = max(_LOWEST_LIMIT, _LIMIT_MARGIN * highest)
    # Where noise comes in spells, the next can be far worse than the worst so far. A wider unit
    # for the rise in variance allows for that, where a higher limit would hide shifts as well.
    _, allowance = _energy_spread(baseline.whitened(rows, predicted), _SPELL_ROWS)
    return replace(baseline, limit=limit, energy_spread=allowance * baseline.energy_spread)


def _describe(rows: Floats, predicted: Floats, loadings: Floats, lags: int) -> Baseline:
    surprise = rows - predicted @ loadings.T
    present = ~np.isnan(surprise[:, 0])
    count = int(present.sum())
    mean = surprise[present].mean(axis=0)
    centred = np.where(present[:, None], surprise - mean, 0.0)
    whitening = whitener(centred.T @ centred / count, _RANK_TOLERANCE)
    white = centred @ whitening
    reach = _AUTOCOVARIANCES_PER_LAG * lags
    variances, axes = np.linalg.eigh(_long_run_covariance(white, count, reach))
    white[~present] = np.nan
    spread, persistence = _energy_spread(white, reach)
    *_, loudness = _window_moments(white, detection_windows(present, count))
    return Baseline(
        loadings,
        mean,
        whitening @ axes,
        variances,
        energy_spread=spread * persistence,
        loudest=float(loudness.max(initial=1.0)),
        rows=count,
        limit=_LOWEST_LIMIT,
    )


def _energy_spread(whitened: Floats, reach: int) -> tuple[float, float]:
    """Return the deviation of the rows' squared length, and its factor in the long run.

    The factor is 1 for steady noise, and more if loud rows come in spells.
    """
    energy = np.einsum("ti,ti->t", whitened, whitened)
    excess = np.nan_to_num(energy - np.nanmean(energy))[:, None]
    long_run = _long_run_covariance(excess, int(np.sum(~np.isnan(energy))), reach).item()
    spread = float(np.nanstd(energy))
    return spread, float(np.sqrt(long_run)) / spread if long_run > spread**2 else 1.0


def _long_run_covariance(centred: Floats, count: int, reach: int) -> Floats:
    """Return Newey and West's estimate from `count` rows, between which absent ones are zero."""
    covariance = centred.T @ centred / count
    for lag in range(1, min(reach + 1, len(centred))):
        autocovariance = centred[lag:].T @ centred[:-lag] / count
        covariance += (1 - lag / (reach + 1)) * (autocovariance + autocovariance.T)
    return covariance


def _window_moments(whitened: Floats, windows: Windows) -> tuple[Floats, Floats, Floats]:
    """Return each window's rows, its squared mean, and its mean variance around that mean."""
    size = whitened.shape[1]
    counts = windows.sums(~np.isnan(whitened[:, 0]))
    known = np.nan_to_num(whitened)
    squared_means = (windows.sums(known) / counts[:, None]) ** 2
    energy = windows.sums(np.einsum("ti,ti->t", known, known))
    scatter = energy - counts * (squared_means @ np.ones(size))
    return counts, squared_means, scatter / (counts - 1) / size
