"""Federations on one machine: synthetic cases, their metrics, the in-process Grid."""
