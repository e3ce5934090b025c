"""The baselines. Each has the network and the steps of FedCausal-Dyn, and another recipe."""

from strategies.drift.training import NetworkStrategy


class FedAvg(NetworkStrategy):
    """Averages the whole network, normalisation layers and their statistics included."""

    name = "fedavg"


class FedBN(NetworkStrategy):
    """Averages all but the batch-norm layers: each site trains and predicts with its own."""

    name = "fedbn"


class FedProto(NetworkStrategy):
    """Shares no layer. Each site pulls its features towards the shared class prototypes."""

    name = "fedproto"


class Adcol(NetworkStrategy):
    """Shares no layer. Each site hides from a discriminator that is trained on its features."""

    name = "adcol"


class FedPall(NetworkStrategy):
    """Shares only the classifier, with prototypes, a discriminator and randomly mixed features."""

    name = "fedpall"


class Local(NetworkStrategy):
    """Shares no layer and no prototype: each site trains by itself."""

    name = "local"
