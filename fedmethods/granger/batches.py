"""FedGC's two gradient steps, one batch a round: θ at the site and Â at the coordinator.

The loss is the one in `augmentation`. The site sends ``A θ y`` for the batch, and gets back the
gradient of the coordinator's loss with respect to it.
"""

import numpy as np

from fedmethods.arrays import Floats
from fedmethods.granger.kalman import SiteModel

# A step of 1 / curvature is the edge of stability for one side alone. Both sides step at once,
# which can double the curvature, so each takes a little under half.
_SAFE_SHARE = 0.45


def site_curvature(model: SiteModel, readings: Floats) -> float:
    """Return half the largest second derivative of the loss in θ."""
    a, ahead = model.transition, model.observation @ model.transition
    return float(np.linalg.eigvalsh(ahead.T @ ahead + a.T @ a)[-1]) * input_curvature(readings)


def input_curvature(inputs: Floats) -> float:
    """Return the largest eigenvalue of the second moments of (rows, inputs)."""
    return float(np.linalg.eigvalsh(inputs.T @ inputs / len(inputs))[-1])


def safe_step_size(curvature: float) -> float:
    """Return a step size that is stable whatever the other side's safe step does."""
    return _SAFE_SHARE / curvature


def site_gradient(
    model: SiteModel, theta: Floats, readings: Floats, unexplained: Floats, sent_down: Floats
) -> Floats:
    """Return the gradient of both losses in θ, given the coordinator's ``2e`` for each row."""
    ahead = model.observation @ model.transition
    residuals = unexplained - readings @ (ahead @ theta).T
    gradient: Floats = (sent_down @ model.transition - 2 * residuals @ ahead).T @ readings
    return gradient / len(readings)


def coordinator_step(
    cross: Floats, sent_up: Floats, others: Floats, step_size: float
) -> tuple[Floats, Floats]:
    """Return the new Â, and the gradient ``2e`` for each row, which goes down to the site."""
    sent_down = 2 * (sent_up - others @ cross.T)
    return cross + step_size * sent_down.T @ others / len(others), sent_down
