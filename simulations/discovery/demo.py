"""A synthetic hospital network: one causal graph, and a protocol of its own at most hospitals.

The graph is plausible and invented. It says nothing about medicine.
"""

from typing import TYPE_CHECKING

import numpy as np

from fedmethods.protocol.discovery.findings import DiscoveryFindings
from fedmethods.protocol.outcome import Outcome
from simulations.demo import Assessment, Demo
from simulations.discovery.metrics import compare

if TYPE_CHECKING:
    from pandas import DataFrame

_PATIENTS = 1500

# In causal order: a variable's usual value, the deviation of its own noise, and its causes, each
# with its effect in units of the two variables' noise.
_VARIABLES: dict[str, tuple[float, float, dict[str, float]]] = {
    "age": (62, 11, {}),
    "bmi": (27, 3.5, {}),
    "inflammation": (40, 8, {}),
    "glucose": (120, 15, {"bmi": 0.7}),
    "blood_pressure": (130, 12, {"age": 0.5, "bmi": 0.4}),
    "temperature": (37.4, 0.4, {"inflammation": 0.8}),
    "heart_rate": (82, 8, {"temperature": 0.6}),
    "antibiotic_dose": (1000, 130, {"inflammation": 0.7}),
    "creatinine": (95, 11, {"blood_pressure": 0.5, "glucose": 0.4, "antibiotic_dose": 0.4}),
    "length_of_stay": (9, 1.3, {"creatinine": 0.5, "inflammation": 0.6, "age": 0.3}),
}
TRUE_EDGES = [(cause, effect) for effect, (*_, causes) in _VARIABLES.items() for cause in causes]

# Each hospital's protocol sets one variable whatever its causes say. The first has none.
_PROTOCOLS = (None, "antibiotic_dose", "glucose", "temperature", "blood_pressure", "heart_rate")
_NAMES = ("central", "east", "harbour", "north", "south", "west")


class HospitalDemo(Demo):
    """Ten clinical variables at hospitals that also differ in their patients' averages."""

    def names(self, count: int) -> list[str]:
        """Return the hospitals' names."""
        if count <= len(_NAMES):
            return list(_NAMES[:count])
        return [f"hospital-{index + 1:0{len(str(count))}d}" for index in range(count)]

    def data(self, index: int, count: int, seed: int) -> "DataFrame":
        """Return one hospital's patients."""
        from pandas import DataFrame

        rng = np.random.default_rng([seed, index])
        controlled = _PROTOCOLS[index % len(_PROTOCOLS)]
        deviations: dict[str, np.ndarray] = {}
        for name, (*_, causes) in _VARIABLES.items():
            case_mix = 0.0 if causes else rng.normal(scale=0.3)
            deviations[name] = case_mix + rng.normal(size=_PATIENTS)
            if name != controlled:
                deviations[name] += sum(size * deviations[cause] for cause, size in causes.items())
        return DataFrame(
            {
                name: np.round(usual + noise * deviations[name], 2)
                for name, (usual, noise, _) in _VARIABLES.items()
            }
        )

    def assess(self, outcome: Outcome, count: int, seed: int) -> Assessment:
        """Compare the learned graph with the one that made the data."""
        found = compare(TRUE_EDGES, outcome.read_as(DiscoveryFindings).edges)
        summary = (
            f"Of the invented hospitals' {len(TRUE_EDGES)} true edges, {found.correct} were found "
            f"with their direction, {found.undirected} without one, {found.reversed} reversed and "
            f"{found.missing} not at all; {found.extra} found edges are false (SHD {found.shd})."
        )
        metrics = {"shd": found.shd, "arrow_f1": found.arrow_f1, "skeleton_f1": found.skeleton_f1}
        return Assessment(summary, metrics)
