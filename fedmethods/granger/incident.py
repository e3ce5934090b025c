"""From window scores to a verdict, an onset and a ranking. Scores are multiples of the limit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from fedmethods.arrays import Bools, Floats, Ints
from fedmethods.granger.baseline import Baseline
from fedmethods.granger.windows import (
    SHORTEST_WINDOW,
    Windows,
    detection_windows,
    ranking_windows,
)

Verdict: TypeAlias = Literal["anomaly", "no-anomaly", "cannot-tell"]

# A site whose normal data needs a higher limit than this has no steady baseline.
DRIFTING_LIMIT = 50.0
# Rows after the first alarm that help to place the onset, before the fault has spread far.
_ROWS_AFTER_ALARM = 10
_FEWEST_RANKING_ROWS = 20
_CURVE_POINTS = 1000


@dataclass(frozen=True)
class Alarm:
    """A site's earliest window over its limit, and the onset that fits its scores best."""

    end: int
    score: float
    onset: int


@dataclass(frozen=True)
class Evidence:
    """What one site reports: its alarm if any, and two figures for each ranking window.

    `z_scores` is the root mean square z-score of the sensor that strays furthest in the window.
    """

    limit: float
    alarm: Alarm | None
    scores: Floats
    z_scores: Floats


@dataclass(frozen=True)
class Judgement:
    """The verdict, the onset of an anomaly, and which ranking window the sites are ranked on."""

    verdict: Verdict
    onset: int | None
    window: int


def weigh(baseline: Baseline, rows: Floats, predicted: Floats) -> Evidence:
    """Score one site's standardised incident rows against their predictions."""
    whitened = baseline.whitened(rows, predicted)
    present = ~np.isnan(predicted[:, 0])
    windows = ranking_windows(present, baseline.rows)
    squares = windows.sums(np.where(present[:, None], rows, 0.0) ** 2).max(axis=1)
    return Evidence(
        baseline.limit,
        _first_alarm(baseline, whitened, present),
        baseline.scores(whitened, windows) / baseline.limit,
        np.sqrt(np.maximum(squares, 0) / windows.sums(present)),
    )


def _first_alarm(baseline: Baseline, whitened: Floats, present: Bools) -> Alarm | None:
    windows = detection_windows(present, baseline.rows)
    scores = baseline.scores(whitened, windows) / baseline.limit
    if not np.any(scores > 1):
        return None
    end = int(windows.ends[scores > 1].min())
    horizon = min(end + _ROWS_AFTER_ALARM, len(present))
    starts = np.flatnonzero(present[: horizon - SHORTEST_WINDOW + 1])
    candidates = Windows(starts, np.full(len(starts), horizon)).half_present(present)
    if not len(candidates):  # A gap follows the alarm: fall back on the windows that raised it.
        raised = windows.ends == end
        candidates = Windows(windows.starts[raised], windows.ends[raised])
    # The change itself makes a window noisy, so allowing for noise would place the onset late.
    onset = candidates.starts[replace(baseline, loudest=1.0).scores(whitened, candidates).argmax()]
    return Alarm(end, float(scores[windows.ends == end].max()), int(onset))


def judge(evidence: Sequence[Evidence], windows: Windows) -> Judgement:
    """Reach the verdict, and choose among the ranking windows the one to rank the sites on.

    After an alarm that is the first rows from the onset, before the fault has spread. Without
    one it is the highest-scoring of the longest, where a fault too weak for an alarm shows best.
    """
    alarms = [site.alarm for site in evidence if site.alarm is not None]
    drifts = any(site.limit > DRIFTING_LIMIT for site in evidence)
    if not alarms:
        lengths = windows.ends - windows.starts
        highest = np.max([site.scores for site in evidence], axis=0)
        window = int(np.where(lengths == lengths.max(), highest, -np.inf).argmax())
        return Judgement("cannot-tell" if drifts else "no-anomaly", None, window)
    first = min(alarms, key=lambda alarm: (alarm.end, -alarm.score))
    end = max(first.end + _ROWS_AFTER_ALARM, first.onset + _FEWEST_RANKING_ROWS)
    window = windows.closest(first.onset, min(end, int(windows.ends.max())))
    if drifts:
        return Judgement("cannot-tell", None, window)
    return Judgement("anomaly", first.onset, window)


def score_curves(evidence: Sequence[Evidence], windows: Windows) -> tuple[Ints, Floats]:
    """Return for a plot the ends of windows, and each site's highest score on those that end there.

    Windows that are longer than the ranking needs would smear the onset, and are left out. A long
    incident is thinned to the highest score of each stretch, so that no alarm is hidden.
    """
    short = np.flatnonzero(windows.ends - windows.starts <= _FEWEST_RANKING_ROWS)
    ends = windows.ends[short]
    stretch = 1 + int(ends.max(initial=0)) // _CURVE_POINTS
    points, slots = np.unique(-(-ends // stretch) * stretch, return_inverse=True)
    curves = np.full((len(evidence), len(points)), -np.inf)
    for curve, site in zip(curves, evidence, strict=True):
        np.maximum.at(curve, slots, site.scores[short])
    return points, curves
