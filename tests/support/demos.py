"""Every catalog strategy on its family's demo, kept small."""

import fedapps
from fedapps.catalog import catalog

SITES = 3
STRATEGIES = list(catalog())
QUICK = {"drift": {"rounds": 2, "steps": 3, "compare-alone": False}}

# What differs between two runs that give the same answer.
_INCIDENTAL = ("model_id", "bytes_to_sites", "settings", "baseline")


def settings_for(strategy, runs):
    """`runs` is the folder that holds each finished run under its strategy's name."""
    baseline = {"diagnose": {"run": str(runs / "fedgc-plus")}} if strategy == "diagnose" else {}
    return {"strategy": strategy, "sites": SITES, **QUICK, **baseline}


def run_in_process(strategy, runs, **options):
    return fedapps.run(strategy, settings=settings_for(strategy, runs), **options)


def answer(result):
    return {key: value for key, value in result.to_dict().items() if key not in _INCIDENTAL}
