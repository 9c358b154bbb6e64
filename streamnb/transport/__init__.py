"""Transports: the sources of records, the sinks of predictions, and the pipelines that tie them to state."""
