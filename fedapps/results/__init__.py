"""What a user holds after a run: saving, loading, figures and the report."""
