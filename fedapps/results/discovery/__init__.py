"""A discovery run's result: its graph, exports, report and effects."""
