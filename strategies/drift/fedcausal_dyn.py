"""`fedcausal-dyn`: FedCausal-Dyn as published."""

from strategies.drift.training import NetworkStrategy


class FedCausalDyn(NetworkStrategy):
    """Causal and spurious heads, reliable prototypes, alignment, and mask mixup.

    The whole network is averaged, normalisation layers and their statistics included, unless
    `drift.average-encoder` is off: then only the classifier is.
    """

    name = "fedcausal-dyn"
