"""The search for messages whose cost grows faster than their size."""
