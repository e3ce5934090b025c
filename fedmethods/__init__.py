"""What both sides of the wire share: the protocol and the mathematics. Not public."""
