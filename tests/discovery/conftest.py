from itertools import combinations, product

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import fedapps
from fedmethods.protocol.discovery.findings import Link
from simulations.discovery.metrics import compare


class Found:
    """A run's result.json, with its graph in forms that are easy to compare."""

    def __init__(self, strategy, tables, settings):
        self.result = fedapps.run(strategy, tables, settings=settings)
        self.document = self.result.to_dict()
        self.edges = {(e["source"], e["target"]): e for e in self.document["edges"]}
        self.marks = {(*ends, edge["directed"]) for ends, edge in self.edges.items()}
        self.arrows = {ends for ends, edge in self.edges.items() if edge["directed"]}
        self.pairs = {frozenset(ends) for ends in self.edges}
        self.warnings = " ".join(self.document["warnings"])

    def against(self, federation):
        return compare(federation.arrows, [Link(*mark) for mark in self.marks])


@pytest.fixture(scope="session")
def discover():
    """Run a strategy as a user does. Keywords are keys of the [discovery] table."""

    def run(strategy, tables, settings=None, **discovery):
        keys = {f"discovery.{key.replace('_', '-')}": value for key, value in discovery.items()}
        return Found(strategy, tables, keys | (settings or {}))

    return run


@pytest.fixture(scope="session")
def linear_sites():
    """Sample {(cause, effect): slope} over variables named in causal order, with unit noise."""

    def sample(names, slopes, *, sites=3, rows=500, seed=0, cut=None):
        generator, tables = np.random.default_rng(seed), {}
        for site in (f"s{number}" for number in range(sites)):
            table = {}
            for name in names:
                table[name] = generator.standard_normal(rows)
                for (cause, effect), slope in slopes.items():
                    if effect == name and (cut or {}).get(site) != name:
                        table[name] += slope * table[cause]
            tables[site] = pd.DataFrame(table)
        return tables

    return sample


class BruteForce:
    """Definitions of graph theory, taken literally."""

    @staticmethod
    def random_dag(variables, chance, generator):
        order = generator.permutation(variables)
        return np.triu(generator.random((variables, variables)) < chance, 1)[np.ix_(order, order)]

    @staticmethod
    def colliders(dag):
        return {
            (a, b, child)
            for child in range(len(dag))
            for a, b in combinations(np.flatnonzero(dag[:, child]), 2)
            if not (dag[a, b] or dag[b, a])
        }

    @classmethod
    def equivalent_dags(cls, dag):
        edges, wanted = np.argwhere(dag), cls.colliders(dag)
        for flips in product([False, True], repeat=len(edges)):
            other = np.zeros_like(dag)
            for (tail, head), flip in zip(edges, flips, strict=True):
                other[(head, tail) if flip else (tail, head)] = True
            if cls.colliders(other) == wanted and nx.is_directed_acyclic_graph(nx.DiGraph(other)):
                yield other

    @classmethod
    def cpdag(cls, dag):
        return np.any(list(cls.equivalent_dags(dag)), axis=0)


@pytest.fixture(scope="session")
def brute_force():
    return BruteForce
