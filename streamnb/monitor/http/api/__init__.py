"""The routes under /v1: predictions, events, labels and lookups."""
