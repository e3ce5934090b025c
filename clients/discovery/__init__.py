"""A site's side of causal discovery."""
