"""How the whole `fedapps run` command grows with rows and sites, and 100 sites on Ray."""

import json
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Cost, cost_of, hardware, options, print_table
from simulations.discovery import cases as discovery
from simulations.drift import cases as drift
from simulations.granger import plants
from simulations.granger.tables import site_tables

Tables = dict[str, pd.DataFrame]
SITES, ROWS = 10, 2000


def hospitals(sites: int, rows: int) -> Tables:
    return discovery.simulate(discovery.Design(variables=20, sites=sites, rows=rows), 0).tables


def plant(sites: int, rows: int) -> Tables:
    rng = np.random.default_rng(0)
    design = plants.Design(sites=sites, density=2 / sites)
    return site_tables(plants.build_plant(design, rng).record(rows, rng))


def banks(sites: int, rows: int) -> Tables:
    design = drift.Design(sites=sites, periods=4, rows=rows // 4)
    return drift.Federation(design, 0).training()


FAMILIES: dict[str, Callable[[int, int], Tables]] = {
    "iperi-plus": hospitals,
    "fedgc-plus": plant,
    "fedcausal-dyn-plus": banks,
}


def run(strategy: str, sites: int, rows: int, on: str = "inprocess") -> tuple[Cost, dict]:
    with tempfile.TemporaryDirectory() as name:
        data, out = Path(name, "data"), Path(name, "out")
        data.mkdir()
        for site, table in FAMILIES[strategy](sites, rows).items():
            table.to_csv(data / f"{site}.csv", index=False, float_format="%.6g")
        command = [sys.executable, "-m", "fedapps", "run", strategy, data, "--out", out]
        return cost_of([*command, "--on", on]), json.loads((out / "result.json").read_bytes())


def growth() -> Iterator[list[object]]:
    for strategy in FAMILIES:
        base = None
        for sites, rows in ((SITES, ROWS), (SITES, 10 * ROWS), (10 * SITES, ROWS)):
            cost, result = run(strategy, sites, rows)
            base = base or cost
            sent = sum(site["bytes"] for site in result["released"].values())
            yield [
                *(f"`{strategy}`", sites, f"{rows:,}", result["rounds"], f"{sent / 1e6:.2f}"),
                f"{cost.cpu_seconds:.1f} (×{cost.cpu_seconds / base.cpu_seconds:.1f})",
                f"{cost.peak_megabytes:.0f} (×{cost.peak_megabytes / base.peak_megabytes:.1f})",
            ]


def on_ray() -> Iterator[list[object]]:
    for strategy in FAMILIES:
        cost, result = run(strategy, 10 * SITES, ROWS, on="ray")
        yield [f"`{strategy}`", len(result["sites"]), result["rounds"], f"{cost.wall_seconds:.0f}"]


def main() -> None:
    size = options(__doc__).parse_args().size
    print(hardware())
    header = ["Strategy", "Sites", "Rows a site", "Rounds", "MB from sites", "CPU s", "Peak MB"]
    print_table("In process", header, growth())
    if size == "full":
        print_table("On Ray", ["Strategy", "Sites", "Rounds", "Wall s"], on_ray())


if __name__ == "__main__":
    main()
