"""Synthetic federations with a known causal graph, and how close a result comes to it."""
