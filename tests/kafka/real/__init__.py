"""Tests that need a real broker: the libraries, security, and the commands as processes."""
