"""Compare the classifiers with each other and with pooled scikit-learn models."""

import argparse
import os

from benchmarks.harness import ONE_THREAD, hardware, options

TABLES = ("synthetic", "ablations", "real", "images", "scale")
OURS = ("fedcausal-dyn-plus", "fedcausal-linear", "fedcausal-dyn")
BASELINES = ("fedavg", "fedbn", "fedproto", "adcol", "fedpall", "local")
QUICK_CASES = ("flip, mislabelled", "elec2", "digits, CNN")
QUICK_METHODS = (*OURS, "fedavg", "local", "pooled logistic", "pooled boosting")
ABLATION_CASE = "curved, mislabelled"


def parse() -> argparse.Namespace:
    """Return the options."""
    parser = options(__doc__)
    parser.add_argument("--table", choices=TABLES, nargs="+", help="only these tables")
    parser.add_argument("--case", nargs="+", help="only these cases, by the names in the tables")
    parser.add_argument("--method", nargs="+", help="only these methods")
    parser.add_argument("--seeds", type=int, nargs="+", help="default: 0, or at full size 0 1 2")
    return parser.parse_args()


def main() -> None:
    """Print the tables as Markdown."""
    given = parse()
    os.environ.update(ONE_THREAD)  # before NumPy loads
    from benchmarks.drift.accuracy import ABLATIONS, print_comparison
    from benchmarks.drift.cases import SYNTHETIC, synthetic
    from benchmarks.drift.methods import POOLED, warm_up
    from benchmarks.drift.real import IMAGES, REAL, real
    from benchmarks.drift.scale import print_scale

    full = given.size == "full"
    tables = given.table or (TABLES if full else ("synthetic", "real", "scale"))
    seeds = given.seeds or ((0, 1, 2) if full else (0,))
    every_case, every_method = [*SYNTHETIC, *REAL, *IMAGES], [*OURS, *BASELINES, *POOLED]
    cases = given.case or (every_case if full else QUICK_CASES)
    methods = given.method or (every_method if full else QUICK_METHODS)
    if unknown := sorted({*cases, *methods} - {*every_case, *every_method}):
        raise SystemExit(
            f"Unknown: {unknown}. The cases are {every_case}; the methods {every_method}."
        )
    contenders = {method: (method, {}) for method in methods}
    print(f"{hardware()}, {warm_up()}; seeds {', '.join(map(str, seeds))}")

    if "synthetic" in tables:
        for name in (name for name in SYNTHETIC if name in cases):
            print_comparison(name, synthetic(name, given.cases), contenders, seeds)
    if "ablations" in tables:
        for strategy, changes in ABLATIONS.items():
            variants = {name: (strategy, change) for name, change in changes.items()}
            write = synthetic(ABLATION_CASE, given.cases)
            print_comparison(f"{strategy} on {ABLATION_CASE}", write, variants, seeds)
    for table, known in (("real", REAL), ("images", IMAGES)):
        if table in tables and given.data is None:
            print(f"\nThe table '{table}' is left out: it needs --data.")
        elif table in tables:
            for name in (name for name in known if name in cases):
                print_comparison(name, real(name, given.data), contenders, seeds)
    if "scale" in tables:
        print_scale(OURS[:2] if full else OURS[1:2], sites=5, rows=10_000 if full else 1000)


if __name__ == "__main__":
    main()
