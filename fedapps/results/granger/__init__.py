"""Results of the Granger strategies and of diagnosis."""
