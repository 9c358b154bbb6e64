"""Stored state: checksummed frames, model snapshots, and the state folder of file runs."""
