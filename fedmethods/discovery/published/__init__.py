"""I-PERI and PERI as published: local graphs, regrets, and the two phases."""
