"""Each family with many sites on Flower's Simulation Runtime: 100 at full size, else 10."""

import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import cost_of, hardware, options, print_table
from simulations.discovery import cases as discovery
from simulations.drift import cases as drift
from simulations.granger import plants
from simulations.granger.tables import site_tables

Tables = dict[str, pd.DataFrame]
ROWS = 2000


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


def on_ray(strategy: str, sites: int) -> list[object]:
    with tempfile.TemporaryDirectory() as name:
        data, out = Path(name, "data"), Path(name, "out")
        data.mkdir()
        for site, table in FAMILIES[strategy](sites, ROWS).items():
            table.to_csv(data / f"{site}.csv", index=False, float_format="%.6g")
        command = [sys.executable, "-m", "fedapps", "run", strategy, data, "--out", out]
        cost = cost_of([*command, "--on", "ray"])
        result = json.loads((out / "result.json").read_bytes())
    sent = sum(site["bytes"] for site in result["released"].values())
    return [
        *(f"`{strategy}`", len(result["sites"]), result["rounds"]),
        *(f"{sent / 1e6:.1f}", f"{cost.wall_seconds:.0f}"),
    ]


def main() -> None:
    sites = 100 if options(__doc__).parse_args().size == "full" else 10
    print(hardware())
    header = ["Strategy", "Sites", "Rounds", "MB from sites", "Wall s"]
    print_table("On Ray", header, (on_ray(strategy, sites) for strategy in FAMILIES))


if __name__ == "__main__":
    main()
