"""The coordinator's half of the classification strategies."""
