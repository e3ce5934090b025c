"""Causal discovery beside peers that pool the rows."""
