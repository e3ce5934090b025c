"""A line of the catalog: what a strategy's name stands for."""

from dataclasses import dataclass

from fedmethods.protocol.messages import Release


@dataclass(frozen=True, kw_only=True)
class CatalogEntry:
    """Names a strategy's classes as ``"module:Class"``, so that none is imported until it runs.

    Attributes
    ----------
    name
        What users type.
    family
        The question that it answers. For a built-in strategy, also its table of settings.
    summary
        One sentence for `fedapps strategies`.
    releases
        All that its replies can release. A site refuses a reply that goes beyond this.
    strategy, client
        The coordinator's `SiteStrategy` and the site's `Client`.
    result
        The `Result` subclass that shows its findings.
    demo
        A `Demo` that gives synthetic sites when the user names no data.
    private
        Whether it can run with `privacy.epsilon`.
    """

    name: str
    family: str
    summary: str
    releases: frozenset[Release]
    strategy: str
    client: str
    result: str = "fedapps.results.result:Result"
    demo: str | None = None
    private: bool = False
