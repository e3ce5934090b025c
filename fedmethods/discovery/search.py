"""Find a high-scoring DAG in a few sweeps, each of which asks for one batch of scores.

A sweep proposes parent sets near the current graph, has the new ones scored, and searches variable
orders over all the sets scored so far. Where scores come from sites, a sweep is one round.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, combinations
from operator import xor
from random import Random

import numpy as np

from fedmethods.arrays import Floats
from fedmethods.discovery.families import (
    Family,
    Mask,
    Scorer,
    adjacency,
    mask_of,
    members,
    parent_masks,
    subsets,
)
from fedmethods.discovery.graphs import causal_order
from fedmethods.discovery.knowledge import Knowledge
from fedmethods.discovery.orders import GAIN, Choices, OrderSearch

_CANDIDATES = 7
"""Every subset of this many likely parents is scored."""
_FEW_CANDIDATES = 5
"""The same in a wide table, for a variable with fewer neighbours than this."""
_CROWD, _CROWD_PARENTS = 11, 4
"""A variable whose neighbours fill its candidates also gets each small set of this many."""
_NARROW = 40
"""Up to this many variables a sweep is so cheap that it spares neither candidates nor kicks."""
_LEAST_SWEEPS = 3
LOCAL_SWEEPS = 30
"""The most sweeps where scores cost no round."""
REMOTE_SWEEPS = 10
"""The most sweeps where each is a round."""

Shortlist = Callable[[Family], Mask]
"""Names the variables worth trying as one more parent of a family."""


class ScoreTable:
    """Every family scored so far. `scores[child]` maps a parent set to its score."""

    def __init__(self, variables: int, scorer: Scorer) -> None:
        self.scores: list[dict[Mask, float]] = [{} for _ in range(variables)]
        self._scorer = scorer

    def fetch(self, families: Iterable[Family]) -> set[int]:
        """Score the new families in one batch, and return their children."""
        new = sorted({(child, mask) for child, mask in families if mask not in self.scores[child]})
        if new:
            for (child, mask), score in zip(new, self._scorer(new).tolist(), strict=True):
                self.scores[child][mask] = score
        return {child for child, _ in new}

    def closed(self) -> "ScoreTable":
        """Return a copy that asks nobody, and rules out any family that it does not hold."""
        copy = ScoreTable(len(self.scores), lambda families: np.full(len(families), -np.inf))
        copy.scores = [dict(scores) for scores in self.scores]
        return copy


@dataclass(frozen=True)
class SearchOptions:
    """How to search.

    Attributes
    ----------
    shortlist
        Without one, every variable is tried as one more parent.
    """

    seed: int = 0
    max_sweeps: int = LOCAL_SWEEPS
    shortlist: Shortlist | None = None


def search_dag(table: ScoreTable, knowledge: Knowledge, options: SearchOptions) -> list[Mask]:
    """Return each variable's parents in the best DAG found that respects the knowledge."""
    required, forbidden = parent_masks(knowledge.required), parent_masks(knowledge.forbidden)
    variables = range(len(required))
    random = Random(options.seed)
    proposer = _Proposer(table, options.shortlist)
    order, parents, score = causal_order(required), required, -np.inf
    choices: dict[int, Choices] = {}
    for sweep in range(1, options.max_sweeps + 1):
        wanted = list(proposer.propose(parents))
        if not knowledge.is_empty:
            # The sets that break the knowledge are scored too: they show where the data object.
            wanted += [
                (child, mask & ~forbidden[child] | required[child]) for child, mask in wanted
            ]
        changed = table.fetch(wanted)
        if not changed and sweep > _LEAST_SWEEPS:
            break
        proposer.note_gains(parents)
        for child in changed if choices else variables:
            choices[child] = Choices(table.scores[child], required[child], forbidden[child])

        search = OrderSearch([choices[child] for child in variables], required, order, random)
        search.climb(variables)
        search.climb(variables)
        if sweep > 1:
            narrow = len(variables) <= _NARROW
            search.shake(variables if narrow else _on_triangles(search.parents))
        improved = search.score > score + GAIN
        order, parents, score = search.order, search.parents, search.score
        if not improved and sweep >= _LEAST_SWEEPS:
            break
    return parents


def _on_triangles(parents: Sequence[Mask]) -> list[int]:
    """Return the variables with two adjacent neighbours.

    A wrong order shows itself in the extra edges that make up for it, and these close triangles.
    """
    dag = adjacency(parents)
    neighbours = parent_masks(dag | dag.T)
    return [
        variable
        for variable, near in enumerate(neighbours)
        if any(near & neighbours[other] for other in members(near))
    ]


class _Proposer:
    """Chooses which parent sets a sweep scores."""

    def __init__(self, table: ScoreTable, shortlist: Shortlist | None) -> None:
        self._table, self._shortlist = table, shortlist
        self._variables = len(table.scores)
        self._toggled: dict[Family, list[int]] = {}
        # Entry [i, j]: the score of j with parent i, less its score without, at the last sweep.
        self._gains: Floats | None = None

    def propose(self, parents: Sequence[Mask]) -> Iterator[Family]:
        children: list[list[int]] = [[] for _ in parents]
        for child, mask in enumerate(parents):
            for parent in members(mask):
                children[parent].append(child)
        for child, mask in enumerate(parents):
            sets = [0, mask, *(mask ^ 1 << other for other in self._toggles((child, mask)))]
            if self._gains is not None:
                sets += self._wider_sets(child, parents, children[child], self._gains)
            yield from ((child, proposed) for proposed in sets)

    def note_gains(self, parents: Sequence[Mask]) -> None:
        gains = np.full((self._variables, self._variables), -np.inf)
        for child, mask in enumerate(parents):
            scores = self._table.scores[child]
            for other in self._toggles((child, mask)):
                with_it, without = scores[mask | 1 << other], scores[mask & ~(1 << other)]
                if without > -np.inf:
                    gains[other, child] = with_it - without
        # Rounded, so that equal gains rank alike whatever the order of rows or sites.
        self._gains = gains.round(5)

    def _toggles(self, family: Family) -> list[int]:
        """Return the variables that are each added to, or taken from, a family's parents."""
        if family not in self._toggled:
            child, mask = family
            others = self._shortlist(family) if self._shortlist else (1 << self._variables) - 1
            self._toggled[family] = members((others | mask) & ~(1 << child))
        return self._toggled[family]

    def _wider_sets(
        self, variable: int, parents: Sequence[Mask], children: Sequence[int], gains: Floats
    ) -> Iterator[Mask]:
        """Yield the sets that a change of order could give a variable."""
        own = parents[variable]
        promise = np.maximum(gains[:, variable], gains[variable])
        adjacent = np.zeros(self._variables, dtype=bool)
        adjacent[[*members(own), *children]] = True
        ranking = np.lexsort((-promise, ~adjacent))
        count = _CANDIDATES
        if self._variables > _NARROW:
            count = min(count, max(int(adjacent.sum()) + 1, _FEW_CANDIDATES))
        likely = ranking[ranking != variable].tolist()
        candidates = mask_of(likely[:count])
        yield from subsets(candidates)
        if adjacent.sum() >= _CANDIDATES:
            # An order that is badly wrong makes a clique, whose members crowd out the true parents.
            for size in range(1, _CROWD_PARENTS + 1):
                yield from map(mask_of, combinations(likely[:_CROWD], size))

        for parent in members(own):
            for substitute in members((candidates | mask_of(children)) & ~own):
                yield own ^ 1 << parent | 1 << substitute
        # What the variable needs if the edge to one of its children is turned round.
        for child in children:
            yield (own | parents[child] | 1 << child) & ~(1 << variable)
        # A hub gains all helpful parents, or sheds all idle ones, in one sweep and not one a sweep.
        # While a variable has few parents, any relative looks helpful, so only hubs get this.
        if own.bit_count() >= _FEW_CANDIDATES:
            by_gain = np.argsort(gains[:, variable], kind="stable").tolist()
            idle = [i for i in by_gain if -np.inf < gains[i, variable] < 0 and own >> i & 1]
            helpful = [i for i in reversed(by_gain) if gains[i, variable] > 0 and not own >> i & 1]
            for changes in (idle, helpful):
                yield from accumulate((1 << other for other in changes), xor, initial=own)
