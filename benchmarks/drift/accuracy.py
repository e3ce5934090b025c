"""The tables of accuracy: methods side by side, and one method with parts switched off."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from benchmarks.drift.cases import Case, Writer
from benchmarks.drift.methods import POOLED, Pooled, score_result, train
from benchmarks.harness import print_table, spread, timed

RECOMMENDED = "fedcausal-dyn-plus"
PERIODS = ("present", "future", "new site", "adapted")

_NO_SEPARATION = {"drift.invariance-weight": 0, "drift.capture-weight": 0}
_NO_ALIGNMENT = {"drift.alignment-weight": 0}
_SHARED_ABLATIONS: dict[str, dict[str, object]] = {
    "as it ships": {},
    "no causal and spurious separation": _NO_SEPARATION,
    "no alignment": _NO_ALIGNMENT,
    "no reliability": {"drift.reliability": "none"},
}
_PLUS_ABLATIONS: dict[str, dict[str, object]] = {
    "with mixup": {"drift.mixup": True},
    "no separation or alignment": _NO_SEPARATION | _NO_ALIGNMENT,
    "self-reported reliability": {"drift.reliability": "accuracy"},
    "no drift filter": {"drift.drift-penalty": 0},
}
ABLATIONS = {
    "fedcausal-dyn": _SHARED_ABLATIONS | {"no mixup": {"drift.mixup": False}},
    RECOMMENDED: _SHARED_ABLATIONS | _PLUS_ABLATIONS,
}

Contender = tuple[str, Mapping[str, object]]
"""A method, and the settings in which it differs from its defaults."""


def print_comparison(
    title: str, write: Writer, contenders: Mapping[str, Contender], seeds: Sequence[int]
) -> None:
    """Print one case's table: a row for each contender, with mean ± deviation over the seeds."""
    rare = title.startswith("rare")
    with tempfile.TemporaryDirectory() as scratch:
        cases = {seed: write(Path(scratch, str(seed)), seed) for seed in seeds}
        tested = {holdout.period for holdout in cases[seeds[0]].holdouts}
        periods = [p for p in PERIODS if p in tested or (p == "adapted" and "future" in tested)]
        findings: list[str] = []

        def rows() -> Iterator[list[str]]:
            for name, contender in contenders.items():
                runs = [_run(contender, case, seed, rare=rare) for seed, case in cases.items()]
                measured = defaultdict(list)
                for figures, _ in runs:
                    for key, value in figures.items():
                        measured[key].append(value)
                if name == RECOMMENDED:
                    findings.extend(found for _, found in runs)
                keys = {**dict.fromkeys(periods, 1), "rounds": 0, "MB": 1, "CPU s": 1}
                yield [name, *(_cell(key, measured[key], digits) for key, digits in keys.items())]

        header = ["method", *periods, "rounds", "MB sent", "CPU s"]
        print_table(f"{title} ({'PR-AUC' if rare else 'accuracy'}, %)", header, rows())
    if findings:
        print(f"\n`{RECOMMENDED}`, seed by seed: {'; '.join(findings)}.")


def _cell(key: str, values: list[float], digits: int) -> str:
    if not values:
        return "–"
    return spread(values if key in PERIODS else [sum(values) / len(values)], digits)


def _run(
    contender: Contender, case: Case, seed: int, *, rare: bool
) -> tuple[dict[str, float], str]:
    """Return a run's figures, and what it found set against the truth."""
    method, settings = contender
    if method in POOLED:
        model, seconds = timed(lambda: Pooled(method, case, seed))
        return model.score(case, rare=rare) | {"CPU s": seconds}, ""
    result, seconds = timed(lambda: train(method, case, seed, settings))
    document = result.to_dict()
    sent = document["bytes_to_sites"] + sum(own["bytes"] for own in document["released"].values())
    costs = {"rounds": result.rounds, "MB": sent / 1e6, "CPU s": seconds}
    return score_result(result, case, rare=rare) | costs, _against_truth(document, case)


def _against_truth(document: dict, case: Case) -> str:
    found = f"{document['drift_directions']} directions"
    if document["drift_directions"] and case.spurious:
        top = {row["feature"] for row in document["drift"][: len(case.spurious)]}
        found += f", {len(top & case.spurious)} of the top {len(top)} features spurious"
    weights = document["reliability"]
    honest = min(weight for site, weight in weights.items() if site not in case.mislabelled)
    found += f", lowest reliability {honest:.2f}"
    if case.mislabelled:
        found += f" (mislabelled site {max(weights[site] for site in case.mislabelled):.2f})"
    return found
