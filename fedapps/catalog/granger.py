"""The catalog's lines for Granger causality between sites."""

from fedmethods.protocol.entry import CatalogEntry
from fedmethods.protocol.messages import Release


def _entry(name: str, strategy: str, summary: str, *releases: Release) -> CatalogEntry:
    return CatalogEntry(
        name=name,
        family="granger",
        summary=summary,
        releases=frozenset({Release.SCHEMA, *releases}),
        strategy=f"strategies.granger.{strategy}",
        client="clients.granger.client:GrangerClient",
        result="fedapps.results.granger.result:GrangerResult",
        demo="simulations.granger.demo:PlantDemo",
    )


ENTRIES = (_entry("fedgc-plus", "fedgc_plus:FedGCPlus", "Recommended.", Release.STATES),)
