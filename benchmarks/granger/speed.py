"""CPU time against the peers, and time and memory as the job grows."""

import json
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import median

import fedapps
from benchmarks.granger.cases import EIGHT, Bench, Case, Options
from benchmarks.granger.peers import pooled_pcmci, pooled_var
from benchmarks.harness import cost_of, print_table, timed
from simulations.granger.metrics import score_result
from simulations.granger.tables import site_tables

_SIZES: dict[str, Options] = {
    "8 sites, 2,000 steps": EIGHT,
    "32 sites, 2,000 steps": {"sites": 32, "density": 0.05},
    "10 sites, 10,000 steps": {"sites": 10, "length": 10_000},
    "8 sites, 50,000 steps": EIGHT | {"length": 50_000},
}
_FULL_SIZES: dict[str, Options] = {
    "100 sites, 10,000 steps": {"sites": 100, "density": 0.02, "length": 10_000},
    "8 sites, 500,000 steps": EIGHT | {"length": 500_000},
}


def against_peers(bench: Bench) -> None:
    """Print the CPU time of each tool on the same plants, after one run that pays the imports."""

    def ours(case: Case) -> Callable[[], object]:
        return partial(fedapps.run, "fedgc-plus", site_tables(case.readings))

    tools: dict[str, tuple[Callable[[Case], Callable[[], object]], int]] = {"fedgc-plus": (ours, 5)}
    tools["statsmodels VAR"] = lambda case: partial(pooled_var, case.readings), 5
    if bench.full:
        tools["tigramite PCMCI"] = lambda case: partial(pooled_pcmci, case.readings), 1

    def rows() -> Iterator[Sequence[object]]:
        warm_up = bench.case({"sites": 2, "sensors": 2, "length": 200}, 0)
        medians = {}
        for name, (job, count) in tools.items():
            job(warm_up)()
            seconds = [timed(job(bench.case(EIGHT, seed)))[1] for seed in bench.seeds(count, 3)]
            medians[name] = median(seconds)
            ratio = medians[name] / medians["fedgc-plus"]
            limits = f"{min(seconds):.2f} to {max(seconds):.2f}"
            yield name, len(seconds), f"{medians[name]:.2f}", limits, f"{ratio:.1f}"

    header = ("tool", "seeds", "median CPU s", "range", "÷ fedgc-plus")
    print_table("Speed on rand8, start-up aside", header, rows())


def scale(bench: Bench) -> None:
    """Print the cost of the whole command, from CSV files to the report."""

    def rows() -> Iterator[Sequence[object]]:
        for name, options in (_SIZES | (_FULL_SIZES if bench.full else {})).items():
            case = bench.case(options, bench.first_seed)
            with tempfile.TemporaryDirectory() as scratch:
                data, out = Path(scratch, "sites"), Path(scratch, "out")
                data.mkdir()
                for site, table in site_tables(case.readings).items():
                    table.to_csv(data / f"{site}.csv", index=False, float_format="%.6g")
                command = [sys.executable, "-m", "fedapps", "run", "fedgc-plus"]
                cost = cost_of([*command, data, "--out", out])
                document = json.loads((out / "result.json").read_bytes())
            sent = sum(traffic["bytes"] for traffic in document["released"].values())
            yield (
                *(name, f"{score_result(case.edges, document).f1:.2f}", document["rounds"]),
                *(f"{sent / 1e6:.1f}", f"{document['bytes_to_sites'] / 1e6:.1f}"),
                *(f"{cost.cpu_seconds:.1f}", f"{cost.peak_megabytes:,.0f}"),
            )

    header = ("plant", "F1", "rounds", "MB from sites", "MB to sites", "CPU s", "peak MB")
    print_table("The whole `fedapps run` command, all sites in one process", header, rows())
