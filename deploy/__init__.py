"""The deployment files, and the code that builds the Grafana dashboard."""
