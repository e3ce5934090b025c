"""Measure causal discovery beside peers that pool the rows, and print Markdown tables."""

from threadpoolctl import threadpool_limits

from benchmarks.discovery.accuracy import conditions, gnies, real, suites
from benchmarks.discovery.cases import Bench
from benchmarks.discovery.published import published
from benchmarks.discovery.speed import speed
from benchmarks.harness import hardware, options

_PARTS = {part.__name__: part for part in (suites, conditions, gnies, published, real, speed)}


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--only", nargs="+", choices=list(_PARTS), default=list(_PARTS))
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    bench = Bench(arguments.size == "full", arguments.first_seed, arguments.cases, arguments.data)
    print(hardware())
    with threadpool_limits(1):
        for name in arguments.only:
            _PARTS[name](bench)


if __name__ == "__main__":
    main()
