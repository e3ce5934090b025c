"""A trained classifier: predicting with it, and telling what its run found."""
