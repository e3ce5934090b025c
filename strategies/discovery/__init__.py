"""The coordinator's side of causal discovery."""
