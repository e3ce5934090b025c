"""A line of the catalog: what a strategy's name stands for."""

from collections.abc import Mapping
from dataclasses import dataclass, field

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
    avoidable
        For a release that a setting can do without, that setting, as in "drift.mixup = false".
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
    avoidable: Mapping[Release, str] = field(default_factory=dict)
