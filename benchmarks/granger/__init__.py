"""Benchmarks of the Granger strategies and of diagnosis: `python -m benchmarks.granger`."""
