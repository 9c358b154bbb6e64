"""`streamnb demo`: its data sets, the feeder that sends them to the daemon, and the terminal display."""
