"""The feedback benchmark: whole regimes of partial, late or wrong labels, played against the engine."""
