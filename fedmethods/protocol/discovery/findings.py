"""What a discovery run finds. The fields of `DiscoveryFindings` are keys of `result.json`.

Evidence is a difference of log scores, so it reads like a log Bayes factor: below 2 is weak, and
above 5 is strong provided that the method's assumptions hold.

`iperi-plus` also stores each site's moments in the result's arrays, sites in the order of the
result's `sites`, in the variables' own units after any transform. With K sites and C columns:

===================  =========  ==============================================================
`rows`               (K,)       rows that the moments rest on
`effective_rows`     (K,)       the complete, noise-free rows that they are worth
`means`              (K, C)
`covariances`        (K, C, C)  with divisor rows − 1
`column_variable`    (C,)       each column's index in `variables`
`freedom`            (K, V)     each variable's columns that vary at the site; 0 if constant
===================  =========  ==============================================================

A continuous variable has one column. A categorical one has an indicator column for each of its
`levels` but the first.
"""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

DirectionBasis: TypeAlias = Literal["knowledge", "pattern", "sites", "undecided"]
"""Why an edge points as it does.

`knowledge`: the study's tiers, required or forbidden edges leave only this direction.
`pattern`: every graph with the same independences, and within the knowledge, has this direction.
`sites`: what changes between sites, and what does not, favours this direction.
`undecided`: the edge is undirected.
"""

DifferenceKind: TypeAlias = Literal["cut", "slopes", "level"]
"""How a variable differs at a site.

`cut`: it does not follow its causes there, or is held constant.
`slopes`: it follows them with other strengths.
`level`: it follows them alike, at a higher or lower level.
"""


@dataclass(frozen=True)
class Recurrence:
    """The shares of repeated searches that join two variables, and that mark the edge alike."""

    edge: float
    direction: float


@dataclass(frozen=True)
class Stability:
    """How often an edge returns. `sites_left_out` is None for a single site."""

    resampled: Recurrence
    sites_left_out: Recurrence | None


@dataclass(frozen=True)
class Edge:
    """One edge. If it is not `directed`, `source` is merely the name that sorts first.

    Attributes
    ----------
    assumed
        The study requires this edge, so it is there whatever the data say.
    evidence
        The score lost without the edge. It can be negative for an assumed edge.
    direction_evidence
        The score lost with the less favoured direction; None where the two were not compared.
    support
        Each site's own evidence for the edge: positive for it, negative against it, and 0 where
        the site has nothing to say.
    """

    source: str
    target: str
    directed: bool
    assumed: bool
    evidence: float
    direction_basis: DirectionBasis
    direction_evidence: float | None
    support: dict[str, float]
    stability: Stability | None = None


@dataclass(frozen=True)
class Link:
    """An edge of an intermediate graph."""

    source: str
    target: str
    directed: bool


@dataclass(frozen=True)
class Phases:
    """The graphs after I-PERI's two phases."""

    cpdag: tuple[Link, ...]
    phi_cpdag: tuple[Link, ...]


@dataclass(frozen=True)
class SiteDifference:
    """A variable that behaves differently at one site, with the model's probability for that."""

    site: str
    variable: str
    kind: DifferenceKind
    probability: float


@dataclass(frozen=True)
class DiscoveryFindings:
    """A partially directed graph over named variables.

    Attributes
    ----------
    variables
        Every variable, isolated ones included, sorted by name.
    edges
        Each joined pair once, sorted by source and target.
    types
        Each variable's type: continuous, binary, ordinal or nominal.
    levels
        The levels of each categorical variable.
    score
        The score or test behind the evidence, in words.
    rows
        The rows that each site used.
    phases
        Only from `iperi`.
    site_differences
        None unless `discovery.site-differences` is set.
    """

    variables: tuple[str, ...]
    edges: tuple[Edge, ...]
    types: dict[str, str] = field(default_factory=dict)
    levels: dict[str, tuple[str, ...]] = field(default_factory=dict)
    score: str = ""
    rows: dict[str, int] = field(default_factory=dict)
    phases: Phases | None = None
    site_differences: tuple[SiteDifference, ...] | None = None
