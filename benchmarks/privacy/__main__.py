"""Accuracy against ε for both private mechanisms: python -m benchmarks.privacy

The noise cannot be seeded, so the figures differ a little from run to run.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import pandas as pd

import fedapps
from benchmarks.harness import external, hardware, options, print_table, spread
from simulations.discovery.cases import Design, Federation, simulate
from simulations.discovery.metrics import compare

VARIABLES, SITES = 10, 10
PUBLIC_SCALE = {"center": 0.0, "scale": 1.5}
CURVES: dict[str, tuple[float | None, ...]] = {
    "iperi-plus": (0.3, 1, 3, 10, None),
    "iperi": (3, 10, 100, 300, 1000, None),
}

Generator = Callable[[int, int], Federation]


def own_case(rows: int, seed: int) -> Federation:
    return simulate(Design(variables=VARIABLES, sites=SITES, rows=rows), seed)


def external_case(folder: Path, rows: int, seed: int) -> Federation:
    cases = external(folder, "sem_cases")
    case = cases.generate(cases.Spec(p=VARIABLES, sites=SITES, n=rows, seed=seed))
    frames = (pd.DataFrame(values, columns=case.variables) for values in case.data)
    arrows = frozenset((edge["source"], edge["target"]) for edge in case.truth()["edges"])
    return Federation(dict(zip(case.site_names, frames, strict=True)), arrows, {})


def curve(strategy: str, cases: Sequence[Federation], draws: int) -> Iterator[list[str]]:
    for epsilon in CURVES[strategy]:
        settings = {} if epsilon is None else {"privacy": {"epsilon": epsilon, **PUBLIC_SCALE}}
        scores = [
            compare(case.arrows, fedapps.run(strategy, case.tables, settings=settings).edges)
            for case in cases
            for _ in range(1 if epsilon is None else draws)
        ]
        yield [
            "no noise" if epsilon is None else f"{epsilon:g}",
            spread([score.shd for score in scores]),
            spread([score.skeleton_f1 for score in scores], 2),
            spread([score.extra for score in scores]),
        ]


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--strategy", choices=CURVES, help="default: both")
    chosen = parser.parse_args()
    count, draws = (5, 1) if chosen.size == "quick" else (5, 3)
    seeds = range(chosen.first_seed, chosen.first_seed + count)
    generate: Generator = partial(external_case, chosen.cases) if chosen.cases else own_case
    print(f"{hardware()}. Seeds {seeds[0]} to {seeds[-1]}, {draws} draws of noise for each.")
    for rows in (1000, 10_000):
        cases = [generate(rows, seed) for seed in seeds]
        empty = spread([len(case.arrows) for case in cases])
        for strategy in [chosen.strategy] if chosen.strategy else CURVES:
            print_table(
                f"{strategy}, {rows:,} rows at each of {SITES} sites (no edges: SHD {empty})",
                ("ε", "SHD", "skeleton F1", "false edges"),
                curve(strategy, cases, draws),
            )


if __name__ == "__main__":
    main()
