"""A site's own state-space model, which ignores the other sites, and its Kalman filter.

x[t] = A x[t-1] + w        y[t] = C x[t] + v        Cov(w) = Q, Cov(v) = R
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from fedmethods.arrays import Floats, Ints
from fedmethods.granger.lagged import history_depth

_EM_STEPS = 20
# The first guess gives each sensor at least this much noise. EM could never leave zero.
_FIRST_NOISE = 0.1
_LEAST_NOISE = 1e-4
_FORGOTTEN = 1e-14


@dataclass(frozen=True)
class SiteModel:
    """A, C, Q and the diagonal of R."""

    transition: Floats
    observation: Floats
    process_noise: Floats
    sensor_noise: Floats


@dataclass(frozen=True)
class _SteadyState:
    gain: Floats
    predicted: Floats
    filtered: Floats


def _steady_state(model: SiteModel) -> _SteadyState:
    a, c, r = model.transition, model.observation, np.diag(model.sensor_noise)
    predicted = linalg.solve_discrete_are(a.T, c.T, model.process_noise, r)
    gain = np.linalg.solve(c @ predicted @ c.T + r, c @ predicted).T
    return _SteadyState(gain, predicted, predicted - gain @ c @ predicted)


def filtered_states(model: SiteModel, rows: Floats) -> Floats:
    """Return h[t] = E[x[t] | y up to t] under the steady-state gain. It starts anew after a gap."""
    gain = _steady_state(model).gain
    carry = model.transition - gain @ model.observation @ model.transition
    return _recur(carry, rows @ gain.T)


def _recur(carry: Floats, inputs: Floats) -> Floats:
    """Solve ``h[t] = carry h[t-1] + inputs[t]`` within each unbroken run of rows.

    Each pass doubles how far back the sums reach, so a few array operations replace a loop
    over time.
    """
    present = ~np.isnan(inputs[:, 0])
    depth: Ints = history_depth(present, len(inputs))
    states = np.nan_to_num(inputs)
    reach = 1
    while reach < len(inputs) and np.abs(carry).max() > _FORGOTTEN:
        states[reach:] += (states[:-reach] @ carry.T) * (depth[reach:, None] >= reach)
        carry, reach = carry @ carry, 2 * reach
    return np.where(present[:, None], states, np.nan)


def identify(rows: Floats, directions: Floats) -> SiteModel:
    """Fit a model to standardised rows by EM, starting from the states ``rows @ directions``."""
    present = ~np.isnan(rows[:, 0])
    order = directions.shape[1]
    none = np.zeros((order, order))
    model = _maximise(rows, rows @ directions, none, none, _FIRST_NOISE)
    for _ in range(_EM_STEPS):
        steady = _steady_state(model)
        back = np.linalg.solve(steady.predicted, model.transition @ steady.filtered).T
        filtered = filtered_states(model, rows)
        # The Rauch–Tung–Striebel smoother, which at the end of a run is the filter itself.
        continues = np.append(present[1:], False)[:, None]
        inputs = filtered - continues * (filtered @ (back @ model.transition).T)
        smoothed = _recur(back, inputs[::-1])[::-1]
        error = linalg.solve_discrete_lyapunov(
            back, steady.filtered - back @ steady.predicted @ back.T
        )
        model = _maximise(rows, smoothed, error, error @ back.T, _LEAST_NOISE)
    return model


def _maximise(
    rows: Floats, states: Floats, error: Floats, lagged_error: Floats, least_noise: float
) -> SiteModel:
    """Return the likeliest model, given state estimates and the covariances of their errors."""
    steps = np.flatnonzero(history_depth(~np.isnan(rows[:, 0]), 1) == 1)
    y, now, before = rows[steps], states[steps], states[steps - 1]
    count = len(steps)
    second = now.T @ now / count + error
    lagged = now.T @ before / count + lagged_error
    transition = np.linalg.solve(before.T @ before / count + error, lagged.T).T
    process = second - transition @ lagged.T
    seen = y.T @ now / count
    observation = np.linalg.solve(second, seen.T).T
    unexplained = np.mean(y**2, axis=0) - np.sum(observation * seen, axis=1)
    process = (process + process.T) / 2 + _LEAST_NOISE * np.eye(len(process))
    return SiteModel(transition, observation, process, np.maximum(unexplained, least_noise))


def defect(model: SiteModel) -> str | None:
    """Return what keeps a model that a person wrote down from being used, if anything."""
    noise = model.process_noise
    if not np.allclose(noise, noise.T) or np.linalg.eigvalsh(noise)[0] < -1e-12 * noise.max():
        return "`process-noise` is not a symmetric, positive semi-definite matrix"
    if not np.any(model.observation @ model.transition):
        return "`observation` times `transition` is zero, so the model predicts nothing"
    try:
        _steady_state(model)
    except (ValueError, np.linalg.LinAlgError):
        return "it has an unstable state that no sensor sees, so its Kalman filter cannot settle"
    return None
