"""The coordinator's side: Flower strategies. Nothing here opens a site's file."""
