"""Sensors that count tokens, in one hash table."""
