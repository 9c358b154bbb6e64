"""The reading of a user's file for `evaluate` and `audit`: batches, delayed labels and row counts."""
