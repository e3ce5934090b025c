"""Measurements beside peers. Not shipped, and not part of the tests."""
