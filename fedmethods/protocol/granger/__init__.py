"""Settings and messages of the Granger strategies and of diagnosis."""
