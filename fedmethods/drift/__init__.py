"""FedCausal-Dyn and its baselines: classifiers for sites whose features drift.

Only the `networks` package needs torch, and nothing else here imports it until it is used.
"""
