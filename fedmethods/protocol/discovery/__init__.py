"""What the coordinator and the sites agree on for causal discovery."""
