"""Synthetic plants with a known graph between their sites."""
