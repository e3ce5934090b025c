"""Ways to start a run on Flower and follow it to its end: on Ray, or on a running SuperLink."""
