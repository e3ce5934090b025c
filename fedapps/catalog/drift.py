"""The catalog's lines for classification under drift."""

from fedmethods.protocol.entry import CatalogEntry
from fedmethods.protocol.messages import Release


def _entry(name: str, strategy: str, summary: str, *releases: Release) -> CatalogEntry:
    return CatalogEntry(
        name=name,
        family="drift",
        summary=summary,
        releases=frozenset({Release.SCHEMA, *releases}),
        strategy=f"strategies.drift.{strategy}",
        client="clients.drift.client:DriftClient",
        result="fedapps.results.drift.result:DriftResult",
        demo="simulations.drift.demo:FraudDemo",
    )


ENTRIES = (
    _entry("fedcausal-linear", "fedcausal_linear:FedCausalLinear", "No network.", Release.MOMENTS),
)
