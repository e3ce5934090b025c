"""Differential privacy: noise, and the statistics whose sensitivity it is scaled to.

Two data sets are neighbours if one row is replaced by any other. The number of rows is public.
"""
