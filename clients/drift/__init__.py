"""A site that takes part in training a classifier."""
