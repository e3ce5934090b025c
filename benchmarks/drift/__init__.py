"""Benchmarks of the classification strategies: `python -m benchmarks.drift`."""
