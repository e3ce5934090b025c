"""The cost of reading a large table."""
