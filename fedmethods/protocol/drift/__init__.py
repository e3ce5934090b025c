"""The settings and messages of the classification strategies."""
