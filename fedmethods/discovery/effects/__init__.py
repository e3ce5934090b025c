"""Total effects from a learned graph and the sites' moments, with no further round."""
