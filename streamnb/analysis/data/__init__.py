"""A user's file as batches for the engine."""
