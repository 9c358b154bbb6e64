"""From committed batches to Prometheus samples and warnings in the log."""
