"""Synthetic federations for classification, whose drifting features are known."""
