"""The mathematics of federated causal discovery: I-PERI and its extensions."""
