"""`fedcausal-dyn-plus`: the published network behind a filter for drift."""

from strategies.drift.training import NetworkStrategy


class FedCausalDynPlus(NetworkStrategy):
    """FedCausal-Dyn with site standardisation, judged reliability, a drift filter and linear heads.

    The whole network is averaged, normalisation layers and their statistics included.
    """

    name = "fedcausal-dyn-plus"
