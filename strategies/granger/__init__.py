"""The coordinator's side of the Granger strategies and of diagnosis."""
