"""The HTTP server: metrics, probes, predictions and the status page."""
