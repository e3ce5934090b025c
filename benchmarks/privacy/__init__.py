"""Accuracy against ε."""
