"""The computation of Prometheus samples and logged warnings from committed batches."""
