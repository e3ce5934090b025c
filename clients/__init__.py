"""A site's side: its files, policy, store and audit log, and a handler for each request."""
