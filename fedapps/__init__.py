"""Causal learning across organisations that cannot pool their data."""
