"""SGD and Adam over torch's functional optimisers.

The classes in `torch.optim` import torch's compiler, which doubles the start-up time of a
deployed site, where every message is a new process.
"""

from collections.abc import Callable, Iterable

import torch
from torch.optim.adam import adam
from torch.optim.sgd import sgd

# A longer gradient is cut to this length. It binds on wide, correlated inputs, where the first
# steps would otherwise diverge at the default learning rate.
MAX_GRADIENT = 5.0

Loss = Callable[[], torch.Tensor]


def run_sgd(
    loss: Loss,
    parameters: Iterable[torch.Tensor],
    *,
    steps: int,
    rate: float,
    momentum: float = 0.0,
    decay: float = 0.0,
) -> None:
    """Take `steps` steps down `loss`. Parameters that it doesn't depend on stay as they are."""
    trained = [parameter for parameter in parameters if parameter.requires_grad]
    velocities = [torch.zeros_like(parameter) for parameter in trained]
    for _ in range(steps):
        found = torch.autograd.grad(loss(), trained, allow_unused=True)
        used = [index for index, gradient in enumerate(found) if gradient is not None]
        gradients = [found[index] for index in used]
        with torch.no_grad():
            length = torch.nn.utils.get_total_norm(gradients, foreach=True)
            cut = (MAX_GRADIENT / length).clamp(max=1.0)
            sgd(
                [trained[index] for index in used],
                [gradient * cut for gradient in gradients],
                [velocities[index] for index in used],
                foreach=True,
                weight_decay=decay,
                momentum=momentum,
                lr=rate,
                dampening=0.0,
                nesterov=False,
                maximize=False,
            )


def run_adam(loss: Loss, parameters: Iterable[torch.Tensor], *, steps: int, rate: float) -> None:
    """Take `steps` steps of Adam, with its usual constants, from a fresh state."""
    trained = list(parameters)
    means = [torch.zeros_like(parameter) for parameter in trained]
    squares = [torch.zeros_like(parameter) for parameter in trained]
    taken = [torch.tensor(0.0) for _ in trained]
    for _ in range(steps):
        gradients = list(torch.autograd.grad(loss(), trained))
        with torch.no_grad():
            adam(
                trained,
                gradients,
                means,
                squares,
                [],
                taken,
                foreach=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=rate,
                weight_decay=0.0,
                eps=1e-8,
                maximize=False,
            )
