"""A federation on real machines: thin services over Flower's SuperLink and SuperNode."""
