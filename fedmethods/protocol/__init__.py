"""What the coordinator and the sites agree on: settings, messages and their codec."""
